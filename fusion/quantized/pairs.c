/* Moves quantising and dequantising towards each other, past ops that only pick among values, until
 * they cancel or there are fewer values to convert. */
#include "fusion/quantized/quantized.h"

#include "graph/window.h"

/* Bounds the search from one QUANTIZE, and with it the recursion. */
enum { MOST_VISITS = 64 };

static bool has_scalar_parameters(const cf_quantizer *self, const cf_node *node) {
    for (int i = CF_Q_SCALE; i < node->input_count; i++)
        if (self->nodes[node->in[i]].size != 1) return false;
    return true;
}

static const cf_node *without_views(const cf_quantizer *self, int n) {
    while (self->nodes[n].op == CF_OP_VIEW && self->nodes[n].slot < 0 &&
           self->nodes[self->nodes[n].in[0]].size == 1)
        n = self->nodes[n].in[0];
    return &self->nodes[n];
}

static bool are_equal_scalars(const cf_quantizer *self, int a, int b) {
    const cf_node *x = without_views(self, a), *y = without_views(self, b);
    return x == y || (x->op == CF_OP_DATA && y->op == CF_OP_DATA && x->dtype == y->dtype &&
                      x->attrs.count && cf_dims_equal(x->attrs, y->attrs));
}

/* With a tame scale s, n * s is finite for any difference n of two bytes, and within 2^-24 of its
 * true value, or else exact. Divided by s, it is so near to n that it rounds to n. */
static bool cancel(const cf_quantizer *self, const cf_node *quantize, const cf_node *dequantize) {
    if (self->nodes[dequantize->in[CF_Q_VALUES]].dtype != quantize->dtype ||
        dequantize->input_count != quantize->input_count)
        return false;
    for (int i = CF_Q_SCALE; i < quantize->input_count; i++)
        if (!are_equal_scalars(self, quantize->in[i], dequantize->in[i])) return false;
    return quantize->input_count <= CF_Q_ZERO ||
           self->nodes[quantize->in[CF_Q_ZERO]].dtype == quantize->dtype;
}

static bool is_tame(const cf_quantizer *self, int n) { return without_views(self, n)->tame; }

/* Whether its values are dequantised bytes with scalars beside them, which a few ops have picked
 * among. With a positive scale, quantising keeps order, so it commutes with a maximum or a minimum
 * as long as there is no NaN; and tame scalars rule that out. */
static bool is_nearly_quantized(const cf_quantizer *self, int n, int *visits) {
    const cf_node *node = &self->nodes[n];
    if (node->size == 1 && is_tame(self, n)) return true;
    if (node->slot >= 0 || node->dtype != CF_F32 || ++*visits > MOST_VISITS) return false;
    switch (node->op) {
    case CF_OP_DEQUANTIZE:
        return has_scalar_parameters(self, node) && is_tame(self, node->in[CF_Q_SCALE]) &&
               cf_dequantizes_bytes(
                   self->nodes[node->in[CF_Q_VALUES]].dtype, CF_F32,
                   self->nodes[node->in[node->input_count - 1 == CF_Q_ZERO ? CF_Q_ZERO
                                                                           : CF_Q_VALUES]]
                       .dtype);
    case CF_OP_POOL:
        return node->mode & CF_POOL_MAX && is_nearly_quantized(self, node->in[0], visits);
    case CF_OP_VIEW:
    case CF_OP_GATHER:
    case CF_OP_PLACE: return is_nearly_quantized(self, node->in[0], visits);
    case CF_OP_ASSEMBLE:
    case CF_OP_MAX:
    case CF_OP_MIN:
        for (int i = 0; i < node->input_count; i++)
            if (!is_nearly_quantized(self, node->in[i], visits)) return false;
        return true;
    default: return false;
    }
}

static int quantize_here(cf_quantizer *self, const cf_node *quantize, int n) {
    cf_node copy = cf_node_on(self->e.builder.temp, quantize, self->built);
    int *in = (int *)copy.in;
    in[CF_Q_VALUES] = self->built[n];
    for (int i = CF_Q_SCALE; i < copy.input_count; i++)
        in[i] = cf_emit_reshape(&self->e, in[i], CF_NO_DIMS);
    copy.shape = self->nodes[n].shape;
    return cf_emit(&self->e, copy);
}

static int quantized(cf_quantizer *self, const cf_node *quantize, int n) {
    const cf_node *node = &self->nodes[n];
    if (node->op == CF_OP_DEQUANTIZE && cancel(self, quantize, node)) {
        cf_note_fate(self->fates, node->origin, CF_WHY_QUANTIZED_AGAIN, quantize->origin);
        cf_note_fate(self->fates, quantize->origin, CF_WHY_UNDOES_DEQUANTIZE, node->origin);
        return self->built[node->in[CF_Q_VALUES]];
    }
    /* A pool's padding is -infinity, which quantises to the lowest integer. */
    if (node->op == CF_OP_DEQUANTIZE || node->slot >= 0 || node->input_count == 0)
        return quantize_here(self, quantize, n);
    cf_node copy = cf_node_on(self->e.builder.temp, node, self->built);
    for (int i = 0; i < (node->op == CF_OP_GATHER ? 1 : node->input_count); i++)
        ((int *)copy.in)[i] = quantized(self, quantize, node->in[i]);
    copy.dtype = quantize->dtype;
    copy.fits = cf_dtype_holders(copy.dtype);
    return cf_build(&self->e.builder, &copy);
}

int cf_quantize_early(cf_quantizer *self, const cf_node *quantize) {
    int visits = 0, values = quantize->in[CF_Q_VALUES];
    const cf_node *last = &self->nodes[quantize->in[quantize->input_count - 1]];
    bool suits =
        cf_dequantizes_bytes(quantize->dtype, self->nodes[values].dtype,
                             quantize->input_count > CF_Q_ZERO ? last->dtype : quantize->dtype) &&
        has_scalar_parameters(self, quantize) && is_tame(self, quantize->in[CF_Q_SCALE]) &&
        !without_views(self, quantize->in[CF_Q_SCALE])->is_zero &&
        is_nearly_quantized(self, values, &visits);
    return suits ? quantized(self, quantize, values) : CF_DECLINED;
}

/* The part of a scale or a zero point that goes with the gathered slices. */
static int gathered_parameter(cf_quantizer *self, const cf_node *gather, const cf_node *table,
                              int n) {
    cf_emitter *e = &self->e;
    if (self->nodes[n].size == 1) return cf_emit_reshape(e, self->built[n], CF_NO_DIMS);
    const int axis = (int)gather->attrs.at[0];
    cf_dims own = self->nodes[n].shape, picks = self->nodes[gather->in[1]].shape;
    cf_extents shape = {0}, result = {0};
    while (shape.count < table->shape.count - own.count)
        cf_extents_add(&shape, 1);
    cf_extents_add_all(&shape, own.at, own.count);
    bool varies = shape.at[axis] > 1;
    cf_extents_add_all(&result, shape.at, axis);
    for (int i = 0; i < picks.count; i++)
        cf_extents_add(&result, varies ? picks.at[i] : 1);
    cf_extents_add_all(&result, shape.at + axis + 1, shape.count - axis - 1);
    if (!varies) return cf_emit_reshape(e, self->built[n], cf_extents_dims(&result));
    cf_node part = *gather;
    part.dtype = self->nodes[n].dtype;
    part.in = (const int[]){cf_emit_reshape(e, self->built[n], cf_extents_dims(&shape)),
                            self->built[gather->in[1]]};
    part.shape = cf_extents_dims(&result);
    return cf_emit(e, part);
}

int cf_dequantize_late(cf_quantizer *self, const cf_node *gather) {
    const cf_node *table = &self->nodes[gather->in[0]];
    if (table->op != CF_OP_DEQUANTIZE || table->slot >= 0 || table->headroom != gather->headroom ||
        (gather->mode != CF_INDEX_SLICES && !has_scalar_parameters(self, table)))
        return CF_DECLINED;
    int in[3] = {cf_emit_on(self, gather, self->built[table->in[CF_Q_VALUES]])};
    for (int i = CF_Q_SCALE; i < table->input_count; i++)
        in[i] = gathered_parameter(self, gather, table, table->in[i]);
    cf_node rows = *table;
    rows.in = in;
    rows.shape = gather->shape;
    self->e.origin = table->origin;
    return cf_emit(&self->e, rows);
}
