/* Which of the reference's values each of the model's stands for. Converters and quantisers keep
 * the names of most values, and the rest are a cast or a quantisation away from one of those. */
#include "drift/against/pair.h"
#include "onnx/names.h"

static cf_status index_side(cf_side *side, const cf_model *model, cf_arena *arena) {
    const cf_onnx_graph *graph = model->graph;
    int end = graph->first_slot + graph->slot_count;
    *side = (cf_side){model, graph, end, CF_NEW(arena, int, end), CF_NEW(arena, bool, end), NULL};
    if (!side->producer || !side->varies) return CF_ERR_MEMORY;
    for (int slot = 0; slot < end; slot++)
        side->producer[slot] = CF_NO_NODE;
    for (int i = 0; i < graph->input_count; i++)
        side->varies[graph->inputs[i].slot] = !model->constants[graph->inputs[i].slot];
    for (int position = 0; position < graph->node_count; position++) {
        const cf_onnx_node *node = &graph->nodes[position];
        bool varies = false;
        for (int i = 0; i < node->read_count; i++)
            varies |= side->varies[node->reads[i]];
        for (int i = 0; i < node->output_count; i++) {
            if (node->outputs[i] == CF_NO_SLOT) continue;
            side->producer[node->outputs[i]] = position;
            side->varies[node->outputs[i]] = varies;
        }
    }
    return CF_OK;
}

/* ONNX Runtime's quantiser adds this to the name of a value that exists only as integers. */
static cf_bytes without_suffix(cf_bytes name) {
    static const char suffix[] = "_quantized";
    size_t length = sizeof suffix - 1;
    if (name.size > length && !memcmp(name.at + name.size - length, suffix, length))
        name.size -= length;
    return name;
}

static void find_namesakes(cf_pair *pair) {
    const cf_side *model = &pair->model, *reference = &pair->reference;
    cf_names names = {0};
    for (int slot = reference->graph->first_slot; slot < reference->slot_end; slot++) {
        cf_bytes name = cf_bytes_of(cf_slot_name(reference, slot));
        if (!cf_names_find(&names, name))
            cf_names_add(&names, &pair->arena, name, &reference->producer[slot]);
    }
    for (int slot = model->graph->first_slot; slot < model->slot_end; slot++) {
        cf_bytes name = cf_bytes_of(cf_slot_name(model, slot));
        const int *place = cf_names_find(&names, name);
        if (!place) place = cf_names_find(&names, without_suffix(name));
        if (place) pair->namesake[slot] = (int)(place - reference->producer);
    }
}

cf_status cf_pair_init(cf_pair *pair, const cf_model *model, const cf_model *reference) {
    CF_TRY(index_side(&pair->model, model, &pair->arena));
    CF_TRY(index_side(&pair->reference, reference, &pair->arena));
    pair->namesake = CF_NEW(&pair->arena, int, pair->model.slot_end);
    pair->stands_for = CF_NEW(&pair->arena, int, pair->model.slot_end);
    pair->grids = CF_NEW(&pair->arena, cf_grid, pair->model.slot_end);
    if (!pair->namesake || !pair->stands_for || !pair->grids) return CF_ERR_MEMORY;
    jmp_buf escape;
    pair->arena.escape = &escape;
    if (setjmp(escape)) return CF_ERR_MEMORY;
    find_namesakes(pair);
    pair->arena.escape = NULL;
    return CF_OK;
}

/* Grids */

static bool is_constant_scalar(const cf_side *side, int slot) {
    return !side->varies[slot] && cf_is_tensor(side->values[slot]) && side->values[slot]->size == 1;
}

/* An op that takes quantised operands lists each with its scale and its zero point after it. */
static void note_grids_of_reads(cf_pair *pair, const cf_onnx_node *node) {
    const cf_side *model = &pair->model;
    for (int i = 0; i + 1 < node->input_count; i++) {
        int slot = node->reads[i], scale = node->reads[i + 1];
        int zero = i + 2 < node->input_count ? node->reads[i + 2] : CF_NO_SLOT;
        const cf_onnx_value *value = model->values[slot];
        if (model->varies[slot] && cf_is_tensor(value) && !cf_holds_reals(value) &&
            is_constant_scalar(model, scale) && cf_holds_reals(model->values[scale]) &&
            (zero == CF_NO_SLOT || is_constant_scalar(model, zero)))
            pair->grids[slot] = (cf_grid){scale, zero, value->dtype};
    }
}

static void find_grids(cf_pair *pair) {
    const cf_side *model = &pair->model;
    for (int position = model->graph->node_count; position-- > 0;) {
        const cf_onnx_node *node = &model->graph->nodes[position];
        if (!node->input_count || !node->output_count) continue;
        cf_grid grid = pair->grids[node->outputs[0]];
        const cf_onnx_value *first = model->values[node->reads[0]];
        if (cf_reads_grids(node))
            note_grids_of_reads(pair, node);
        else if (grid.scale && cf_is_tensor(first) && first->dtype == grid.dtype)
            pair->grids[node->reads[0]] = grid; /* A reshape or a max pool keeps its operand's. */
    }
}

/* Values */

static bool converts(const cf_onnx_node *node) {
    return cf_is_op(node, "Cast") || cf_is_op(node, "QuantizeLinear") ||
           cf_is_op(node, "DequantizeLinear");
}

/* A node may leave out an output that nothing reads. */
static bool is_live(const cf_side *side, int slot) {
    return side->varies[slot] && cf_slot_is_read(side->graph, side->graph->last_read, slot);
}

static void match(cf_pair *pair, int slot, int target) {
    const cf_onnx_value *value = pair->model.values[slot], *meant = pair->reference.values[target];
    bool has_meaning = cf_holds_reals(value) || pair->grids[slot].scale ||
                       cf_is_op(cf_producer(&pair->model, slot), "QuantizeLinear");
    if (!pair->stands_for[slot] && is_live(&pair->model, slot) &&
        is_live(&pair->reference, target) && cf_is_tensor(value) && has_meaning &&
        cf_holds_reals(meant) && cf_same_dims(value->shape, meant->shape))
        pair->stands_for[slot] = target;
}

static bool clamps(const cf_onnx_node *node) {
    return cf_is_op(node, "Relu") || cf_is_op(node, "Clip");
}

/* A quantiser drops a Relu or a Clip, and has the grid before it do the clamping. In QLinear form,
 * the integers then bear the name of the value before the clamp. */
static void match_across_dropped_clamps(cf_pair *pair, const int *clamped) {
    const cf_side *model = &pair->model;
    for (int slot = model->graph->first_slot; slot < model->slot_end; slot++) {
        const cf_onnx_node *node = cf_producer(model, slot);
        int namesake = pair->namesake[slot];
        if (pair->grids[slot].scale && !converts(node) && clamped[namesake])
            match(pair, slot, clamped[namesake]);
    }
}

/* In QDQ form, the float before the grid bears the name of the value after the clamp. */
static void unmatch_dropped_clamp(cf_pair *pair, int slot) {
    const cf_onnx_node *node = cf_producer(&pair->model, slot);
    const cf_onnx_node *clamp = cf_producer(&pair->reference, pair->stands_for[slot]);
    if (!node || !clamps(clamp) || clamps(node) || converts(node)) return;
    const cf_onnx_node *before = cf_producer(&pair->reference, clamp->reads[0]);
    if (before && strcmp(before->op, node->op) == 0) pair->stands_for[slot] = clamp->reads[0];
}

/* By the reference's slot: the output of its only reader, if that is a clamp that the model lacks.
 */
static int *find_dropped_clamps(cf_pair *pair) {
    const cf_side *model = &pair->model, *reference = &pair->reference;
    int *clamped = CF_NEW(&pair->arena, int, reference->slot_end);
    int *readers = CF_NEW(&pair->arena, int, reference->slot_end);
    if (!clamped || !readers) return NULL;
    for (int position = 0; position < reference->graph->node_count; position++) {
        const cf_onnx_node *node = &reference->graph->nodes[position];
        for (int i = 0; i < node->read_count; i++) {
            bool first = readers[node->reads[i]]++ == 0;
            bool is_clamped = first && i == 0 && clamps(node) && node->output_count;
            clamped[node->reads[i]] = is_clamped ? node->outputs[0] : CF_NO_SLOT;
        }
    }
    for (int slot = model->graph->first_slot; slot < model->slot_end; slot++) {
        const cf_onnx_node *clamp = cf_producer(reference, pair->namesake[slot]);
        if (clamps(clamp) && clamps(cf_producer(model, slot)))
            clamped[clamp->reads[0]] = CF_NO_SLOT;
    }
    return clamped;
}

/* Two exports may give one numbered name to unrelated values. */
static bool is_coincidence(const cf_pair *pair, int slot) {
    const cf_onnx_node *node = cf_producer(&pair->model, slot);
    const cf_onnx_node *other = cf_producer(&pair->reference, pair->namesake[slot]);
    return node && other && strcmp(node->label, other->label) == 0 &&
           strcmp(node->label, cf_slot_name(&pair->model, slot)) != 0 &&
           !strstr(node->op, other->op);
}

cf_status cf_match_values(cf_pair *pair) {
    const cf_onnx_graph *graph = pair->model.graph;
    find_grids(pair);
    const int *clamped = find_dropped_clamps(pair);
    if (!clamped) return CF_ERR_MEMORY;
    match_across_dropped_clamps(pair, clamped);
    for (int slot = graph->first_slot; slot < pair->model.slot_end; slot++)
        if (!is_coincidence(pair, slot)) match(pair, slot, pair->namesake[slot]);
    for (const cf_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (converts(node) && node->output_count)
            match(pair, node->outputs[0], pair->stands_for[node->reads[0]]);
    for (const cf_onnx_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        if (!converts(node) || !node->output_count) continue;
        match(pair, node->reads[0], pair->stands_for[node->outputs[0]]);
        if (cf_is_op(node, "QuantizeLinear")) unmatch_dropped_clamp(pair, node->reads[0]);
    }
    /* A layer that reads these integers starts at the float, so that its error includes theirs. */
    for (int slot = graph->first_slot; slot < pair->model.slot_end; slot++)
        if (cf_is_op(cf_producer(&pair->model, slot), "QuantizeLinear"))
            pair->stands_for[slot] = CF_NO_SLOT;
    return CF_OK;
}
