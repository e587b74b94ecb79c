#include "graph/graph.h"

#include "graph/body.h"

bool cf_node_is_reshape(const cf_graph *graph, const cf_node *node) {
    if (node->op != CF_OP_VIEW || node->size != graph->nodes[node->in[0]].size ||
        node->attrs.at[0] != 0)
        return false;
    int64_t dense = 1;
    for (int axis = node->shape.count - 1; axis >= 0; axis--) {
        if (node->shape.at[axis] != 1 && node->attrs.at[1 + axis] != dense) return false;
        dense *= node->shape.at[axis];
    }
    return true;
}

bool cf_graph_has(const cf_graph *graph, unsigned traits) {
    for (int n = 0; n < graph->count; n++)
        if (graph->nodes[n].slot < 0 && cf_op_is(graph->nodes[n].op, traits)) return true;
    return false;
}

bool cf_graph_may_overflow(const cf_graph *graph) {
    for (const cf_node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        if (node->op == CF_OP_LOOP
                ? node->mode & CF_LOOP_MAY_OVERFLOW
                : cf_node_has_headroom(node) && cf_node_may_overflow(graph, node))
            return true;
    return false;
}

bool *cf_graph_live(const cf_graph *graph, cf_arena *arena) {
    bool *live = CF_NEW(arena, bool, graph->count);
    if (!live) return NULL;
    for (int i = 0; i < graph->output_count; i++)
        live[graph->outputs[i]] = true;
    for (int n = graph->count - 1; n >= 0; n--) {
        const cf_node *node = &graph->nodes[n];
        if (!live[n] || node->slot >= 0) continue;
        for (int i = 0; i < node->input_count; i++)
            live[node->in[i]] = true;
    }
    return live;
}

int *cf_graph_readers(const cf_graph *graph, cf_arena *arena) {
    int *readers = CF_NEW(arena, int, graph->count);
    for (int i = 0; i < graph->output_count; i++)
        readers[graph->outputs[i]]++;
    for (int n = 0; n < graph->count; n++)
        for (int i = 0; i < graph->nodes[n].input_count; i++)
            readers[graph->nodes[n].in[i]]++;
    return readers;
}
