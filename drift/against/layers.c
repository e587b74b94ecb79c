/* Cutting the model into layers, and finding the reference's nodes that each takes the place of. */
#include "core/dtype.h"
#include "drift/against/pair.h"

#include <stdlib.h>

typedef struct {
    cf_pair *pair;
    bool *is_form;    /* By the model's slot. */
    bool *has_form;   /* By the reference's. */
    cf_dtype *origin; /* By the model's slot: the narrowest dtype that a constant is made from. */
    int *seen;        /* By slot and by node of either side: the latest walk that came by. */
    int *seen_node;
    int walk;
    int *found_nodes, *found_slots;
    int node_count, slot_count;
} cutter;

static int narrowness(cf_dtype dtype) {
    if (dtype == CF_F16 || dtype == CF_BF16) return 1;
    return dtype != CF_BOOL && cf_dtypes[dtype].size <= 2 ? 2 : 0;
}

static cf_dtype narrower(cf_dtype a, cf_dtype b) { return narrowness(b) > narrowness(a) ? b : a; }

static void find_origins(cutter *self) {
    const cf_side *model = &self->pair->model;
    for (int slot = 0; slot < model->slot_end; slot++)
        self->origin[slot] =
            cf_is_tensor(model->values[slot]) ? model->values[slot]->dtype : CF_F32;
    for (int position = 0; position < model->graph->node_count; position++) {
        const cf_onnx_node *node = &model->graph->nodes[position];
        int slot = node->output_count ? node->outputs[0] : CF_NO_SLOT;
        if (slot != CF_NO_SLOT && !model->varies[slot] && node->read_count)
            self->origin[slot] = narrower(self->origin[slot], self->origin[node->reads[0]]);
    }
}

static void add_node(cutter *self, int position) {
    if (position == CF_NO_NODE || self->seen_node[position] == self->walk) return;
    self->seen_node[position] = self->walk;
    self->found_nodes[self->node_count++] = position;
}

/* Finds the nodes that `slot` needs back to the slots in `stops`, and those of the stops that it
 * reaches. With `only_reals`, shapes and indices are not followed. */
static void walk_back(cutter *self, const cf_side *side, int slot, const bool *stops,
                      bool only_reals) {
    self->walk++;
    self->node_count = self->slot_count = 0;
    add_node(self, side->producer[slot]);
    for (int next = 0; next < self->node_count; next++) {
        const cf_onnx_node *node = &side->graph->nodes[self->found_nodes[next]];
        for (const int *read = node->reads; read < node->reads + node->read_count; read++) {
            if (!side->varies[*read] || self->seen[*read] == self->walk) continue;
            self->seen[*read] = self->walk;
            if (stops[*read])
                self->found_slots[self->slot_count++] = *read;
            else if (!only_reals || cf_holds_reals(side->values[*read]))
                add_node(self, side->producer[*read]);
        }
    }
}

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static cf_status keep_sorted(cutter *self, int *found, int count, cf_indices *kept) {
    qsort(found, (size_t)count, sizeof *found, ascending);
    *kept =
        (cf_indices){cf_arena_copy(&self->pair->arena, found, count + 1U, sizeof *found), count};
    return kept->at ? CF_OK : CF_ERR_MEMORY;
}

static bool reads(const cf_onnx_node *node, int slot) {
    for (int i = 0; i < node->read_count; i++)
        if (node->reads[i] == slot) return true;
    return false;
}

/* A quantiser rounds a value if the node that gives it, or any that reads it, is quantised. */
static cf_status find_owners(cutter *self, cf_layer *layer) {
    const cf_pair *pair = self->pair;
    const cf_side *reference = &pair->reference;
    walk_back(self, reference, layer->target, self->has_form, true);
    for (int i = 0; layer->only_rounds && i < layer->entries.count; i++)
        add_node(self, reference->producer[pair->stands_for[layer->entries.at[i]]]);
    for (int i = 0; layer->only_rounds && i < reference->graph->node_count; i++) {
        const cf_onnx_node *node = &reference->graph->nodes[i];
        if (reads(node, layer->target) && node->output_count &&
            cf_holds_reals(reference->values[node->outputs[0]]))
            add_node(self, i);
    }
    return keep_sorted(self, self->found_nodes, self->node_count, &layer->owners);
}

static cf_status add_layer(cutter *self, int form, bool only_rounds) {
    cf_pair *pair = self->pair;
    const cf_side *model = &pair->model;
    cf_layer *layer = &pair->layers[pair->layer_count++];
    *layer =
        (cf_layer){.form = form,
                   .target = pair->stands_for[form],
                   .grid = pair->grids[only_rounds ? cf_producer(model, form)->reads[0] : form],
                   .only_rounds = only_rounds,
                   .narrowest = narrower(CF_F32, self->origin[form])};
    walk_back(self, model, form, self->is_form, false);
    CF_TRY(keep_sorted(self, self->found_nodes, self->node_count, &layer->nodes));
    CF_TRY(keep_sorted(self, self->found_slots, self->slot_count, &layer->entries));
    for (int n = 0; n < layer->nodes.count; n++) {
        const cf_onnx_node *node = &model->graph->nodes[layer->nodes.at[n]];
        for (int i = 0; i < node->read_count; i++)
            layer->narrowest = narrower(layer->narrowest, self->origin[node->reads[i]]);
    }
    return find_owners(self, layer);
}

/* A converter may leave a cast down and up again between two nodes that it keeps in f32. */
static bool ends_a_pair(const cf_pair *pair, const cf_onnx_node *node, int slot) {
    if (!node->read_count) return false;
    int middle = node->reads[0];
    const cf_onnx_node *first = cf_producer(&pair->model, middle);
    if (cf_is_op(node, "DequantizeLinear")) return cf_is_op(first, "QuantizeLinear");
    return cf_is_op(node, "Cast") && cf_is_op(first, "Cast") &&
           pair->stands_for[middle] == pair->stands_for[slot] &&
           narrowness(pair->model.values[middle]->dtype) >
               narrowness(pair->model.values[slot]->dtype);
}

/* Such a node only moves integers, whose error belongs to the layer that made them. */
static bool moves_integers(const cf_pair *pair, const cf_onnx_node *node, int slot) {
    return pair->grids[slot].scale && !cf_reads_grids(node) && node->read_count &&
           pair->grids[node->reads[0]].scale && pair->model.varies[node->reads[0]];
}

/* Each of the reference's values has at most two layers: its first form, and its first rounding. */
static cf_status cut(cutter *self, bool *computed, bool *rounded) {
    const cf_pair *pair = self->pair;
    const cf_onnx_graph *graph = pair->model.graph;
    for (const cf_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (const int *slot = node->outputs; slot < node->outputs + node->output_count; slot++) {
            if (!self->is_form[*slot]) continue;
            int target = pair->stands_for[*slot];
            bool only_rounds = ends_a_pair(pair, node, *slot);
            bool is_new = only_rounds ? !rounded[target]
                                      : !computed[target] && cf_producer(&pair->reference, target);
            if (is_new && !moves_integers(pair, node, *slot))
                CF_TRY(add_layer(self, *slot, only_rounds));
            computed[target] = true;
            rounded[target] |= only_rounds;
        }
    return CF_OK;
}

static int by_turn(const void *left, const void *right) {
    const cf_layer *a = left, *b = right;
    return a->turn != b->turn ? a->turn - b->turn : a->form - b->form;
}

cf_status cf_find_layers(cf_pair *pair) {
    cf_arena *arena = &pair->arena;
    const cf_side *model = &pair->model, *reference = &pair->reference;
    int slots = model->slot_end + reference->slot_end;
    int nodes = model->graph->node_count + reference->graph->node_count + 1;
    cutter self = {.pair = pair,
                   .is_form = CF_NEW(arena, bool, slots),
                   .has_form = CF_NEW(arena, bool, slots),
                   .origin = CF_NEW(arena, cf_dtype, slots),
                   .seen = CF_NEW(arena, int, slots),
                   .seen_node = CF_NEW(arena, int, nodes),
                   .found_nodes = CF_NEW(arena, int, nodes),
                   .found_slots = CF_NEW(arena, int, slots)};
    bool *computed = CF_NEW(arena, bool, slots), *rounded = CF_NEW(arena, bool, slots);
    pair->layers = CF_NEW(arena, cf_layer, model->slot_end);
    if (!self.is_form || !self.has_form || !self.origin || !self.seen || !self.seen_node ||
        !self.found_nodes || !self.found_slots || !computed || !rounded || !pair->layers)
        return CF_ERR_MEMORY;
    for (int slot = 0; slot < model->slot_end; slot++)
        if (pair->stands_for[slot])
            self.is_form[slot] = self.has_form[pair->stands_for[slot]] = true;
    find_origins(&self);
    CF_TRY(cut(&self, computed, rounded));
    for (cf_layer *layer = pair->layers; layer < pair->layers + pair->layer_count; layer++)
        layer->turn = 2 * reference->producer[layer->target] + layer->only_rounds;
    qsort(pair->layers, (size_t)pair->layer_count, sizeof *pair->layers, by_turn);
    return CF_OK;
}
