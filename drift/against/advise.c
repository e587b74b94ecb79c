/* Which nodes to leave in f32. */
#include "drift/against/pair.h"

#include <math.h>

/* Keeping every node counts for this much beside keeping every weight. */
static const double COST_OF_NODES = 0.25;

static double weights_of(const cf_side *side, int position) {
    const cf_onnx_node *node = &side->graph->nodes[position];
    if (!node->output_count || !side->varies[node->outputs[0]]) return 0;
    double count = 0;
    for (const int *slot = node->reads; slot < node->reads + node->read_count; slot++)
        if (!side->varies[*slot] && cf_holds_reals(side->values[*slot]))
            count += (double)side->values[*slot]->size;
    return count;
}

cf_status cf_weigh_nodes(cf_pair *pair) {
    int count = pair->reference.graph->node_count;
    if (!(pair->weights = CF_NEW(&pair->arena, double, count + 1))) return CF_ERR_MEMORY;
    double total = 0;
    for (int i = 0; i < count; i++)
        total += pair->weights[i] = weights_of(&pair->reference, i);
    for (int i = 0; total > 0 && i < count; i++)
        pair->weights[i] /= total;
    return CF_OK;
}

/* Independent errors add as squares. A value that breaks is mended even if no output shows it. */
static double harm_of(const cf_layer_row *row) {
    return isinf(row->local) ? HUGE_VAL : row->added * row->added;
}

/* `own_harm` is by node: that of the layers which go with it alone. 0 if the layer has gone. */
static double worth_of_keeping(const cf_pair *pair, const cf_layer *layer, double harm,
                               const double *own_harm, const bool *kept) {
    double cost = 0, gain = layer->owners.count > 1 ? harm : 0;
    for (const int *node = layer->owners.at; node < layer->owners.at + layer->owners.count;
         node++) {
        if (kept[*node]) continue;
        cost += pair->weights[*node] + COST_OF_NODES / pair->reference.graph->node_count;
        gain += own_harm[*node];
    }
    return cost > 0 && harm > 0 ? gain / cost : 0;
}

bool cf_layer_remains(const cf_layer *layer, const bool *kept) {
    for (int i = 0; i < layer->owners.count; i++)
        if (!kept[layer->owners.at[i]]) return true;
    return layer->owners.count == 0;
}

static void keep_owners(const cf_layer *layer, bool *kept) {
    for (int i = 0; i < layer->owners.count; i++)
        kept[layer->owners.at[i]] = true;
}

cf_status cf_order_by_worth(cf_pair *pair, const cf_layer_row *rows, cf_indices *order) {
    bool *kept = CF_NEW(&pair->arena, bool, pair->reference.graph->node_count + 1);
    *order = (cf_indices){CF_NEW(&pair->arena, int, pair->layer_count + 1), 0};
    double *own_harm = CF_NEW(&pair->arena, double, pair->reference.graph->node_count + 1);
    if (!kept || !order->at || !own_harm) return CF_ERR_MEMORY;
    for (int i = 0; i < pair->layer_count; i++)
        if (pair->layers[i].owners.count == 1)
            own_harm[pair->layers[i].owners.at[0]] += harm_of(&rows[i]);
    for (;;) {
        double best = 0;
        for (int i = 0; i < pair->layer_count; i++) {
            double worth =
                worth_of_keeping(pair, &pair->layers[i], harm_of(&rows[i]), own_harm, kept);
            if (worth <= best) continue;
            best = worth;
            order->at[order->count] = i;
        }
        if (best == 0) return CF_OK;
        keep_owners(&pair->layers[order->at[order->count++]], kept);
    }
}

void cf_mark_owners(const cf_pair *pair, cf_indices order, int count, bool *kept) {
    memset(kept, 0, (size_t)pair->reference.graph->node_count);
    for (int i = 0; i < count; i++)
        keep_owners(&pair->layers[order.at[i]], kept);
}

static cf_status add_name(cf_against *report, cf_arena *arena, const char *name, const char *end) {
    size_t length = strlen(name);
    char *copy = CF_NEW(arena, char, length + strlen(end) + 1);
    if (!copy) return CF_ERR_MEMORY;
    memcpy(copy, name, length + 1);
    memcpy(copy + length, end, strlen(end) + 1);
    report->keep[report->keep_count++] = copy;
    return CF_OK;
}

/* ONNX Runtime's dynamic quantiser splits a Gemm first, and knows its product by a longer name. */
static const char SPLIT_GEMM[] = "_MatMul";

static bool was_split(const cf_pair *pair, const cf_onnx_node *node) {
    if (!cf_is_op(node, "Gemm")) return false;
    size_t length = strlen(node->label);
    for (int i = 0; i < pair->model.graph->node_count; i++) {
        const char *label = pair->model.graph->nodes[i].label;
        if (strncmp(label, node->label, length) == 0 &&
            strncmp(label + length, SPLIT_GEMM, sizeof SPLIT_GEMM - 1) == 0)
            return true;
    }
    return false;
}

cf_status cf_list_kept(const cf_pair *pair, const bool *kept, cf_arena *arena, cf_against *report) {
    const cf_onnx_graph *graph = pair->reference.graph;
    if (!(report->keep = CF_NEW(arena, const char *, 2 * graph->node_count + 1)))
        return CF_ERR_MEMORY;
    for (int i = 0; i < graph->node_count; i++) {
        if (!kept[i]) continue;
        const cf_onnx_node *node = &graph->nodes[i];
        report->kept_weights += pair->weights[i];
        CF_TRY(add_name(report, arena, node->label, ""));
        if (was_split(pair, node)) CF_TRY(add_name(report, arena, node->label, SPLIT_GEMM));
    }
    return CF_OK;
}
