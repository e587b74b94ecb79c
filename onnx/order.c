/* The order of a graph's nodes, and which of them are needed. */
#include "onnx/loader.h"

enum { UNSEEN, WAITING, PLACED };

typedef struct {
    int node, next_read;
} open_node;

/* Depth first, so a graph that is in order already keeps that order. */
static void sort_nodes(cf_loader *loader, cf_onnx_graph *graph, const cf_definition *definitions) {
    cf_arena *scratch = &loader->parser.scratch;
    int count = graph->node_count, placed = 0;
    const cf_onnx_node *nodes = cf_arena_copy(scratch, graph->nodes, (size_t)count, sizeof *nodes);
    uint8_t *state = CF_NEW(scratch, uint8_t, count);
    open_node *stack = CF_NEW(scratch, open_node, count);
    for (int root = 0; root < count; root++) {
        if (state[root] == PLACED) continue;
        int height = 0;
        stack[height++] = (open_node){root, 0};
        while (height > 0) {
            open_node *top = &stack[height - 1];
            const cf_onnx_node *node = &nodes[top->node];
            state[top->node] = WAITING;
            if (top->next_read == node->read_count) {
                state[top->node] = PLACED;
                graph->nodes[placed++] = *node;
                height--;
                continue;
            }
            int slot = node->reads[top->next_read++];
            if (!cf_graph_defines(graph, slot)) continue;
            const cf_definition *read = &definitions[slot - graph->first_slot];
            if (read->producer < 0 || state[read->producer] == PLACED) continue;
            if (state[read->producer] == WAITING)
                cf_parse_fail(&loader->parser, CF_ERR_FORMAT,
                              "the graph has a cycle: the value '%.*s' depends on itself",
                              CF_SHOW(read->name));
            stack[height++] = (open_node){read->producer, 0};
        }
    }
}

static void note_read(const cf_onnx_graph *graph, int *last_read, int slot, int position) {
    if (cf_graph_defines(graph, slot) && last_read[slot - graph->first_slot] == CF_UNREAD)
        last_read[slot - graph->first_slot] = position;
}

void cf_find_last_reads(const cf_onnx_graph *graph, const bool *wanted, int *last_read) {
    for (int i = 0; i < graph->slot_count; i++)
        last_read[i] = CF_UNREAD;
    for (int i = 0; i < graph->output_count; i++)
        if (!wanted || wanted[i])
            note_read(graph, last_read, graph->outputs[i].slot, graph->node_count);
    for (int position = graph->node_count - 1; position >= 0; position--) {
        const cf_onnx_node *node = &graph->nodes[position];
        if (!cf_node_is_needed(graph, last_read, node)) continue;
        for (int i = 0; i < node->read_count; i++)
            note_read(graph, last_read, node->reads[i], position);
    }
}

void cf_order_graph(cf_loader *loader, cf_onnx_graph *graph, const cf_definition *definitions) {
    sort_nodes(loader, graph, definitions);
    graph->last_read = CF_NEW(&loader->model->arena, int, graph->slot_count);
    cf_find_last_reads(graph, NULL, graph->last_read);
}
