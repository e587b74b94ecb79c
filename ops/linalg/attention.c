/* Attention, whose masks by position come down to two bounds for each query. */
#include "graph/attention.h"

#include "ops/composite.h"
#include "ops/linalg/product.h"

#include <math.h>

enum { BATCH, HEADS, LENGTH, DEPTH, RANK };

/* Past every position, and yet a sum of three cannot overflow. */
static const int64_t farthest = INT64_C(1) << 60;

/* The arguments, checked. */
typedef struct {
    cf_tensor *q, *k, *v;
    cf_attention_options options;
    bool zeros_for_no_key; /* And not NaN. */
    cf_dtype dtype;
    cf_extents scores;
} attention;

static cf_status check_shapes(const cf_tensor *q, const cf_tensor *k, const cf_tensor *v) {
    const int64_t *queries = q->shape.at, *keys = k->shape.at, *values = v->shape.at;
    const char *fault = NULL;
    if (q->shape.count != RANK || k->shape.count != RANK || v->shape.count != RANK)
        fault = "each needs four axes";
    else if (queries[BATCH] != keys[BATCH] || queries[DEPTH] != keys[DEPTH])
        fault = "the queries and keys differ in their first or last extent";
    else if (!cf_dims_equal(cf_dims_of(keys, DEPTH), cf_dims_of(values, DEPTH)))
        fault = "the keys and values differ before their last extent";
    else if (keys[HEADS] ? queries[HEADS] % keys[HEADS] : queries[HEADS])
        fault = "the key heads do not divide the query heads";
    if (!fault) return CF_OK;
    return cf_fail(CF_ERR_SHAPE, "attention: queries %s, keys %s and values %s do not fit: %s",
                   cf_describe(q).text, cf_describe(k).text, cf_describe(v).text, fault);
}

/* An operand that may be absent or a bare number. */
static cf_status check_broadcasts(const char *what, cf_tensor *x, unsigned takes, cf_dims shape) {
    if (!x) return CF_OK;
    cf_tensor *failed = cf_unusable("attention", &x, 1);
    if (failed) return cf_tensor_status(failed);
    if (!cf_is_taken(x->dtype, takes))
        return cf_fail(CF_ERR_DTYPE, "attention: %s cannot be %s", what, cf_describe(x).text);
    return cf_check_broadcast("attention", what, x, shape);
}

static cf_status check_options(const cf_attention_options *how, cf_dims scores) {
    const char *name = "attention";
    cf_dims batch = CF_DIMS(scores.at[BATCH]);
    CF_TRY(check_broadcasts("the float mask", how->bias, CF_TAKES_FLOAT, scores));
    CF_TRY(check_broadcasts("the mask", how->mask, CF_TAKES_BOOL, scores));
    CF_TRY(check_broadcasts("the query offset", how->query_offset, CF_TAKES_INT, batch));
    CF_TRY(check_broadcasts("the sink", how->sink, CF_TAKES_FLOAT, CF_DIMS(scores.at[HEADS])));
    CF_TRY(cf_check_optional(name, "the lengths", how->lengths, CF_TAKES_INT, batch));
    CF_TRY(cf_check_range(name, "the window before", how->window_before, -1, INT64_MAX));
    CF_TRY(cf_check_range(name, "the window after", how->window_after, -1, INT64_MAX));
    if (how->softcap >= 0 && isfinite(how->softcap)) return CF_OK;
    return cf_fail(CF_ERR_ARGUMENT, "attention: the softcap cannot be %g", how->softcap);
}

static cf_status check(attention *a, const cf_attention_options *given) {
    cf_tensor *in[] = {a->q, a->k, a->v}, *failed = cf_unusable("attention", in, 3);
    if (failed) return cf_tensor_status(failed);
    a->options = (cf_attention_options)CF_ATTENTION_OPTIONS_INIT;
    CF_TRY(cf_read_options("attention", &a->options, given,
                           CF_SIZE_THROUGH(cf_attention_options, sink)));
    CF_TRY(check_shapes(a->q, a->k, a->v));
    CF_TRY(cf_product_dtype("attention", in, 3, CF_TAKES_FLOAT, &a->dtype));
    cf_extents_set(&a->scores, a->q->shape);
    a->scores.at[DEPTH] = a->k->shape.at[LENGTH];
    return check_options(&a->options, cf_extents_dims(&a->scores));
}

static cf_tensor *for_each_of(const attention *a, int axis, cf_tensor *x, cf_dtype dtype) {
    return cf_along_axis(cf_operand_as("attention", x, (cf_common){a->q->device, dtype}), axis,
                         RANK);
}

static cf_tensor *position_in_each_batch(const attention *a, cf_tensor *x) {
    if (x->device && x->dtype == CF_U64) x = cf_minimum(x, cf_int(farthest));
    return cf_clamp(for_each_of(a, BATCH, x, CF_I64), cf_int(-farthest), cf_int(farthest));
}

/* Each query's position, moved by `distance`. */
static cf_tensor *query_positions(const attention *a, int64_t distance) {
    cf_tensor *offset = a->options.query_offset;
    cf_tensor *positions = positions_along(a->q, a->scores.at[LENGTH], LENGTH, RANK);
    if (offset) positions = cf_add(positions, position_in_each_batch(a, offset));
    return distance ? cf_add(positions, cf_int(distance)) : positions;
}

/* Whether even the first query is known to see the last key, as when one token is decoded. */
static bool reaches_every_key(const attention *a, int64_t after) {
    cf_tensor *offset = a->options.query_offset;
    cf_number known = cf_number_of_int(0);
    if (offset && (offset->device || cf_reject_number("attention", "offset", offset, &known)))
        return false;
    return cf_number_int(known) + after >= a->scores.at[DEPTH] - 1;
}

/* A bound on the keys, in the narrowest dtype that counts them. */
static cf_tensor *key_bound(const attention *a, cf_tensor *bound) {
    int64_t count = a->scores.at[DEPTH];
    return cf_as(cf_clamp(bound, cf_int(0), cf_int(count)), count < INT32_MAX ? CF_I32 : CF_I64);
}

static void add_masks(const attention *a, cf_tensor **in) {
    const cf_attention_options *how = &a->options;
    int64_t before = cf_min64(how->window_before, farthest);
    int64_t after = how->causal ? 0 : cf_min64(how->window_after, farthest);
    cf_tensor *end = how->lengths ? position_in_each_batch(a, how->lengths) : NULL;
    if (after >= 0 && !reaches_every_key(a, after)) {
        cf_tensor *reach = query_positions(a, after + 1);
        end = end ? cf_minimum(end, reach) : reach;
    }
    if (end) in[CF_ATTEND_END] = key_bound(a, end);
    if (before >= 0) in[CF_ATTEND_START] = key_bound(a, query_positions(a, -before));
    cf_common wide = {a->q->device, cf_accumulator(a->dtype)};
    if (how->bias) in[CF_ATTEND_BIAS] = cf_operand_as("attention", how->bias, wide);
    if (how->mask)
        in[CF_ATTEND_MASK] =
            cf_operand_as("attention", how->mask, (cf_common){wide.device, CF_BOOL});
}

/* Heads of no depth have scores of 0, as heads of one zero do. */
static cf_tensor *wide_heads(const attention *a, cf_tensor *x) {
    cf_tensor *wide = cf_accumulable(x, a->dtype);
    return x->shape.at[DEPTH] ? wide : cf_pad(wide, CF_DIMS(0, 0, 0, 0), CF_DIMS(0, 0, 0, 1), NULL);
}

/* The scores at a stage, or with `values` what their weights make of those. */
static cf_tensor *record(const attention *a, cf_scores_stage stage, cf_tensor *values) {
    const cf_attention_options *how = &a->options;
    cf_extents shape = a->scores;
    if (values) shape.at[DEPTH] = values->shape.at[DEPTH];
    int64_t size;
    if (cf_check_shape("attention", a->dtype, cf_extents_dims(&a->scores), &size) != CF_OK)
        return cf_poison_last();
    if (size == 0 || (values && values->size == 0)) {
        cf_tensor *in[] = {
            a->q, a->k, a->v, how->bias, how->mask, how->lengths, how->query_offset, how->sink};
        return cf_empty_product(in, CF_COUNT(in), a->dtype, cf_extents_dims(&shape));
    }
    cf_tensor *in[CF_ATTEND_OPERANDS] = {wide_heads(a, a->q), wide_heads(a, a->k)};
    double depth = (double)cf_max64(a->k->shape.at[DEPTH], 1);
    double scale = isnan(how->scale) ? 1 / sqrt(depth) : how->scale;
    in[CF_ATTEND_SCALE] = cf_float_like(in[0], scale);
    if (stage >= CF_SCORES_CAPPED && how->softcap > 0)
        in[CF_ATTEND_SOFTCAP] = cf_float_like(in[0], how->softcap);
    if (stage >= CF_SCORES_MASKED) add_masks(a, in);
    if (stage == CF_SCORES_WEIGHTS && how->sink)
        in[CF_ATTEND_SINK] = for_each_of(a, HEADS, how->sink, cf_accumulator(a->dtype));
    if (values) in[CF_ATTEND_VALUES] = cf_accumulable(values, a->dtype);

    int64_t given = 0, scale_bits = 0;
    cf_number_store(cf_number_of_float(scale), CF_F32, CF_CAST_DEFAULT, &scale_bits);
    int count = 0, mode = (stage == CF_SCORES_WEIGHTS ? CF_ATTEND_SOFTMAX : 0) |
                          (a->zeros_for_no_key ? CF_ATTEND_ZEROS : 0);
    for (int i = 0; i < CF_ATTEND_OPERANDS; i++) {
        given |= (int64_t)(in[i] != NULL) << i;
        if (in[i]) in[count++] = in[i];
    }
    return cf_as(cf_record(&(cf_recipe){.op = CF_OP_ATTENTION,
                                        .dtype = cf_accumulator(a->dtype),
                                        .mode = mode,
                                        .shape = cf_extents_dims(&shape),
                                        .attrs = CF_DIMS(given, scale_bits),
                                        .in = in,
                                        .input_count = count}),
                 a->dtype);
}

static cf_tensor *attend(const attention *a) { return record(a, CF_SCORES_WEIGHTS, a->v); }

cf_tensor *cf_attention(cf_tensor *q, cf_tensor *k, cf_tensor *v, cf_tensor *mask, double scale) {
    attention a = {.q = q, .k = k, .v = v};
    cf_attention_options options = CF_ATTENTION_OPTIONS_INIT;
    options.scale = scale;
    *(mask && cf_is_float(mask->dtype) ? &options.bias : &options.mask) = mask;
    cf_composite op = cf_composite_begin();
    return cf_composite_end(op, check(&a, &options) == CF_OK ? attend(&a) : cf_poison_last());
}

cf_tensor *cf_attention_with(cf_tensor *q, cf_tensor *k, cf_tensor *v,
                             const cf_attention_options *options) {
    attention a = {.q = q, .k = k, .v = v, .zeros_for_no_key = true};
    cf_composite op = cf_composite_begin();
    return cf_composite_end(op, check(&a, options) == CF_OK ? attend(&a) : cf_poison_last());
}

cf_tensor *cf_attention_scores(cf_tensor *q, cf_tensor *k, cf_scores_stage stage,
                               const cf_attention_options *options) {
    attention a = {.q = q, .k = k, .v = k, .zeros_for_no_key = true};
    cf_composite op = cf_composite_begin();
    bool fits = check(&a, options) == CF_OK &&
                cf_check_range("attention", "the stage", stage, 0, CF_SCORES_WEIGHTS) == CF_OK;
    return cf_composite_end(op, fits ? record(&a, stage, NULL) : cf_poison_last());
}
