/* Attention is two products around a softmax. The planner runs them a block of rows at a time. */
#include "ops/linalg/product.h"

#include <math.h>

enum { BATCH, HEADS, LENGTH, DEPTH, RANK };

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

static cf_status check_mask(const cf_tensor *mask, cf_dims scores) {
    if (mask->dtype != CF_BOOL && !cf_is_float(mask->dtype))
        return cf_fail(CF_ERR_DTYPE, "attention: a mask is bool or float, not %s",
                       cf_describe(mask).text);
    return cf_check_broadcast("attention", "the mask", mask, scores);
}

static cf_tensor *apply_mask(cf_tensor *scores, cf_tensor *mask, cf_dtype dtype) {
    if (!mask || scores->status != CF_OK) return scores;
    if (mask->dtype == CF_BOOL) return cf_where(mask, scores, cf_float(-INFINITY));
    return cf_add(scores, cf_operand_as("attention", mask, (cf_common){scores->device, dtype}));
}

cf_tensor *cf_attention(cf_tensor *q, cf_tensor *k, cf_tensor *v, cf_tensor *mask, double scale) {
    cf_tensor *in[] = {q, k, v, mask}, *failed = cf_unusable_of("attention", in, 3, 4);
    if (failed) return failed;
    cf_dtype dtype;
    if (check_shapes(q, k, v) != CF_OK ||
        cf_product_dtype("attention", in, 3, CF_TAKES_FLOAT, &dtype) != CF_OK)
        return cf_poison_last();
    const int64_t *queries = q->shape.at, *keys = k->shape.at;
    cf_dims scores_shape = CF_DIMS(queries[BATCH], queries[HEADS], queries[LENGTH], keys[LENGTH]);
    cf_dims shape = CF_DIMS(queries[BATCH], queries[HEADS], queries[LENGTH], v->shape.at[DEPTH]);
    if (mask && check_mask(mask, scores_shape) != CF_OK) return cf_poison_last();
    if (v->size == 0) return cf_empty_product(in, CF_COUNT(in), dtype, shape);

    /* The query heads that share a key head are more rows of one product. */
    int64_t entries = keys[BATCH] * keys[HEADS];
    cf_scope *scope = cf_scope_open();
    cf_tensor *scores =
        cf_record_product(cf_accumulable(q, dtype), cf_transpose(cf_accumulable(k, dtype)), entries,
                          keys[DEPTH], scores_shape);
    scores = apply_mask(cf_mul(scores, cf_float(scale)), mask, cf_accumulator(dtype));
    cf_tensor *result = cf_record_product(cf_softmax(scores, -1), cf_accumulable(v, dtype), entries,
                                          keys[LENGTH], shape);
    return cf_scope_return(scope, cf_as(result, dtype));
}
