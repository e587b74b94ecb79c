/* A product of two dequantised tensors means the exact sum of their integers' products, as f32,
 * times the rounded product of their scales. That is a definition, so it holds with fusion off too.
 */
#include "fusion/quantized/quantized.h"

#include "fusion/space.h"
#include "graph/window.h"

/* An i32 holds the sum of so many products of two differences of bytes. */
enum { LONGEST_I32_SUM = INT32_MAX / (255 * 255) };

enum { KEPT = CF_ROLE_M, SUMMED = CF_ROLE_N };

/* An operand of the product. Its elements are taken as four axes, of which the second and the last
 * are summed over. */
typedef struct {
    const cf_node *node, *dequantize;
    int64_t extents[4];
    int values;      /* The new node with its integers. */
    int scale, zero; /* A scalar, or one for each position along the other two axes. */
} operand;

/* The DEQUANTIZE of bytes under views, and under the widening of a narrow float; or NULL. */
static const cf_node *find_dequantize(const cf_quantizer *self, const cf_node *node) {
    const cf_node *nodes = self->nodes;
    while (node->slot < 0 && cf_keeps_dequantized(node->op, node->mode, node->dtype))
        node = &nodes[node->in[0]];
    if (node->op != CF_OP_DEQUANTIZE || node->slot >= 0) return NULL;
    cf_dtype zero = nodes[node->in[node->input_count > CF_Q_ZERO ? CF_Q_ZERO : CF_Q_VALUES]].dtype;
    return cf_dequantizes_bytes(nodes[node->in[CF_Q_VALUES]].dtype,
                                nodes[node->in[CF_Q_SCALE]].dtype, zero)
               ? node
               : NULL;
}

static int integers_of(cf_quantizer *self, const operand *x) {
    int count = 0;
    for (const cf_node *node = x->node; node != x->dequantize; node = &self->nodes[node->in[0]])
        count++;
    const cf_node **chain = CF_NEW(self->e.builder.temp, const cf_node *, count + 1);
    chain[0] = x->node;
    for (int i = 1; i < count; i++)
        chain[i] = &self->nodes[chain[i - 1]->in[0]];
    int values = self->built[x->dequantize->in[CF_Q_VALUES]];
    while (count-- > 0)
        if (chain[count]->op == CF_OP_VIEW) values = cf_emit_on(self, chain[count], values);
    return values;
}

/* A scale or a zero point as the operand's views leave it; declines if it varies along the sum. */
static int parameter_of(cf_quantizer *self, const operand *x, int which) {
    int given = x->dequantize->in[which];
    if (self->nodes[given].size == 1)
        return cf_emit_reshape(&self->e, self->built[given], CF_NO_DIMS);
    cf_space space = {.arena = self->e.builder.temp};
    for (size_t i = 0; i < CF_COUNT(x->extents); i++)
        cf_space_add_axis(&space, x->extents[i], i % 2 ? SUMMED : KEPT);
    const cf_map *map = cf_map_along(&space, NULL, cf_space_all(&space), 1);
    for (const cf_node *node = x->node; map && node != x->dequantize;
         node = &self->nodes[node->in[0]])
        if (node->op == CF_OP_VIEW)
            map = cf_map_through(&space, map, node->shape, node->attrs.at + 1, node->attrs.at[0]);
    if (map) map = cf_map_broadcast(&space, map, x->dequantize->shape, self->nodes[given].shape);
    if (!map || space.rank > CF_MAX_RANK ||
        (cf_map_axes(&space, map) & cf_space_axes(&space, SUMMED)))
        return CF_DECLINED;
    cf_region view = {.offset = map->offset};
    for (int a = 0; a < space.rank && cf_map_axes(&space, map); a++)
        if (space.role[a] == KEPT) cf_region_add_axis(&view, space.extent[a], 1, map->stride[a]);
    return cf_emit_region(&self->e, CF_OP_VIEW, self->built[given], &view);
}

static bool take_apart(cf_quantizer *self, operand *x) {
    x->scale = parameter_of(self, x, CF_Q_SCALE);
    cf_dtype dtype = self->nodes[x->dequantize->in[CF_Q_VALUES]].dtype;
    x->zero = x->dequantize->input_count > CF_Q_ZERO ? parameter_of(self, x, CF_Q_ZERO)
                                                     : cf_emit_number(&self->e, dtype, 0);
    if (x->scale == CF_DECLINED || x->zero == CF_DECLINED) return false;
    x->values = integers_of(self, x);
    return true;
}

static bool is_scalar(const cf_quantizer *self, int n) {
    return cf_emitted(&self->e, n)->size == 1;
}

static int shaped(cf_quantizer *self, int parameter, cf_dims shape) {
    return is_scalar(self, parameter) ? parameter : cf_emit_reshape(&self->e, parameter, shape);
}

/* The operand's integers less their zero point, for a sum that the integer kernels do not take. */
static int centred(cf_quantizer *self, const operand *x, cf_dtype dtype) {
    cf_emitter *e = &self->e;
    int values = cf_emit_as(e, cf_emit_reshape(e, x->values, cf_dims_of(x->extents, 4)), dtype);
    int zero = shaped(self, x->zero, CF_DIMS(x->extents[0], 1, x->extents[2], 1));
    return cf_emit_reshape(e, CF_EMIT(e, SUB, values, cf_emit_as(e, zero, dtype)), x->node->shape);
}

static int emit_sums(cf_quantizer *self, cf_node product, cf_op op, cf_dtype dtype, const int *in,
                     int count) {
    product.op = op;
    product.dtype = dtype;
    product.in = in;
    product.input_count = count;
    return cf_emit(&self->e, product);
}

static int long_sums(cf_quantizer *self, const cf_node *product, const operand x[2]) {
    const int in[] = {centred(self, &x[0], CF_I64), centred(self, &x[1], CF_I64)};
    return emit_sums(self, *product, product->op, CF_I64, in, 2);
}

static int rescale(cf_emitter *e, int sums, cf_dims shape, int left_scale, int right_scale) {
    int scale = CF_EMIT(e, MUL, left_scale, right_scale);
    return CF_EMIT(e, MUL, cf_emit_as(e, cf_emit_reshape(e, sums, shape), CF_F32), scale);
}

static int multiply(cf_quantizer *self, const cf_node *product, const operand x[2]) {
    cf_emitter *e = &self->e;
    const int64_t *attrs = product->attrs.at, batch = attrs[0], m = attrs[1], n = attrs[2];
    cf_node bytes = *product;
    bytes.attrs =
        CF_DIMS(batch, m, n, attrs[3], !is_scalar(self, x[0].zero), !is_scalar(self, x[1].zero));
    const int in[] = {x[0].values, x[1].values, x[0].zero, x[1].zero};
    int sums = attrs[3] > LONGEST_I32_SUM ? long_sums(self, product, x)
                                          : emit_sums(self, bytes, CF_OP_MATMUL_INT, CF_I32, in, 4);
    int values =
        rescale(e, sums, CF_DIMS(batch, m, n), shaped(self, x[0].scale, CF_DIMS(batch, m, 1)),
                shaped(self, x[1].scale, CF_DIMS(batch, 1, n)));
    return cf_emit_reshape(e, values, product->shape);
}

/* A value for each of `images`, and for each of `count` runs of a convolution's result channels. */
static int over_channels(cf_quantizer *self, int x, int64_t images, int64_t count, cf_dims result) {
    if (is_scalar(self, x)) return x;
    cf_region view = {{3, {images, count, result.at[1] / count}}, 0, {count, 1, 0}};
    cf_extents shape = {2, {images, result.at[1]}};
    while (shape.count < result.count)
        cf_extents_add(&shape, 1);
    return cf_emit_reshape(&self->e, cf_emit_region(&self->e, CF_OP_VIEW, x, &view),
                           cf_extents_dims(&shape));
}

static int convolve(cf_quantizer *self, const cf_node *conv, const operand x[2]) {
    cf_emitter *e = &self->e;
    const int64_t channels = conv->shape.at[1];
    const int in[] = {x[0].values, x[1].values, x[0].zero,
                      shaped(self, x[1].zero, CF_DIMS(channels))};
    bool fits = x[1].extents[1] * x[1].extents[3] <= LONGEST_I32_SUM && is_scalar(self, x[0].zero);
    int sums =
        fits ? emit_sums(self, *conv, CF_OP_CONV_INT, CF_I32, in, 4) : long_sums(self, conv, x);
    int values =
        rescale(e, sums, conv->shape,
                over_channels(self, x[0].scale, x[0].extents[0], x[0].extents[2], conv->shape),
                over_channels(self, x[1].scale, 1, channels, conv->shape));
    if (conv->input_count == 2) return values;
    int bias = over_channels(self, self->built[conv->in[2]], 1, channels, conv->shape);
    return CF_EMIT(e, ADD, values, bias);
}

static void set_extents(operand *x, int64_t first, int64_t summed, int64_t second) {
    x->extents[0] = first;
    x->extents[1] = summed;
    x->extents[2] = second;
    x->extents[3] = x->node->size / first / summed / second;
}

static void find_extents(const cf_node *product, operand x[2]) {
    const int64_t *attrs = product->attrs.at, *weights = x[1].node->shape.at;
    if (product->op == CF_OP_MATMUL) {
        set_extents(&x[0], attrs[0], 1, attrs[1]);
        set_extents(&x[1], attrs[0], attrs[3], attrs[2]);
        return;
    }
    int64_t groups = cf_sliding_of(attrs).groups;
    set_extents(&x[0], product->shape.at[0], 1, groups);
    if (product->mode & CF_CONV_TRANSPOSED)
        set_extents(&x[1], groups, weights[0] / groups, weights[1]);
    else
        set_extents(&x[1], 1, 1, weights[0]);
}

int cf_product_on_integers(cf_quantizer *self, const cf_node *product) {
    operand x[2];
    for (int i = 0; i < 2; i++) {
        x[i].node = &self->nodes[product->in[i]];
        x[i].dequantize = find_dequantize(self, x[i].node);
    }
    cf_fate *fate = &self->fates[product->origin];
    if (!x[0].dequantize || !x[1].dequantize) {
        if (x[0].dequantize || x[1].dequantize) fate->floats = CF_WHY_FLOAT_OPERAND;
        return CF_DECLINED;
    }
    find_extents(product, x);
    if (!take_apart(self, &x[0]) || !take_apart(self, &x[1])) {
        fate->floats = CF_WHY_VARYING_SCALE;
        return CF_DECLINED;
    }
    fate->decomposed = CF_WHY_ON_INTEGERS;
    for (int i = 0; i < 2; i++)
        for (const cf_node *node = x[i].node;; node = &self->nodes[node->in[0]]) {
            if (node->op != CF_OP_VIEW)
                cf_note_fate(self->fates, node->origin, CF_WHY_READ_AS_INTEGERS, product->origin);
            if (node == x[i].dequantize) break;
        }
    return product->op == CF_OP_MATMUL ? multiply(self, product, x) : convolve(self, product, x);
}
