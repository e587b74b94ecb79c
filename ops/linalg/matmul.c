/* Matrix products: plain, and of quantised integers. */
#include "exec/matmul/quantized.h"
#include "ops/linalg/product.h"

/* How NumPy's rules pair two operands. */
typedef struct {
    cf_extents batch; /* The axes in front of the matrices, broadcast. */
    cf_extents result;
    int64_t m, n, k;
    bool shares_b; /* Every entry of the batch has the same right matrix. */
} pairing;

/* The extent `place` axes from the end, where the last is 1; or 1 if there is none. */
static int64_t extent_at(cf_dims shape, int place) {
    return place <= shape.count ? shape.at[shape.count - place] : 1;
}

static cf_status pair(const char *name, const cf_tensor *a, const cf_tensor *b, pairing *p) {
    cf_dims left = a->shape, right = b->shape;
    *p = (pairing){.m = extent_at(left, 2),
                   .n = right.count > 1 ? extent_at(right, 1) : 1,
                   .k = extent_at(left, 1),
                   .shares_b = true};
    const char *fault = NULL;
    if (p->k != extent_at(right, right.count > 1 ? 2 : 1)) fault = "their inner extents differ";
    if (left.count == 0 || right.count == 0) fault = "a scalar is no matrix";
    for (int place = (int)cf_max64(left.count, right.count); place > 2; place--) {
        int64_t x = extent_at(left, place), y = extent_at(right, place);
        if (x != y && x != 1 && y != 1 && !fault) fault = "their batch axes do not broadcast";
        cf_extents_add(&p->batch, x == 1 ? y : x);
        p->shares_b &= y == 1;
    }
    if (fault)
        return cf_fail(CF_ERR_SHAPE, "%s: cannot multiply %s by %s: %s", name, cf_describe(a).text,
                       cf_describe(b).text, fault);
    p->result = p->batch;
    if (left.count > 1) cf_extents_add(&p->result, p->m);
    if (right.count > 1) cf_extents_add(&p->result, p->n);
    int64_t size;
    return cf_check_shape(name, a->dtype, cf_extents_dims(&p->result), &size);
}

/* x, which broadcasts to the batch and then [rows, cols], with all of those axes. */
static cf_tensor *over_batch(cf_tensor *x, const pairing *p, int64_t rows, int64_t cols) {
    cf_extents shape = p->batch;
    cf_extents_add(&shape, rows);
    cf_extents_add(&shape, cols);
    return cf_dims_equal(x->shape, cf_extents_dims(&shape)) ? x
                                                            : cf_expand(x, cf_extents_dims(&shape));
}

/* The number of matrices that the product has; a shared right one makes the batch more rows. */
static int64_t entries_of(const pairing *p) {
    return p->shares_b ? 1 : cf_extent_product(cf_extents_dims(&p->batch), 0, p->batch.count);
}

static cf_tensor *multiply(cf_tensor *a, cf_tensor *b, const pairing *p) {
    if (!p->shares_b) {
        a = over_batch(a, p, p->m, p->k);
        b = over_batch(b, p, p->k, p->n);
    }
    return cf_record_product(a, b, entries_of(p), p->k, cf_extents_dims(&p->result));
}

cf_tensor *cf_matmul(cf_tensor *a, cf_tensor *b) {
    cf_tensor *in[] = {a, b}, *failed = cf_unusable("matmul", in, 2);
    if (failed) return failed;
    pairing p;
    cf_dtype dtype;
    if (pair("matmul", a, b, &p) != CF_OK ||
        cf_product_dtype("matmul", in, 2, CF_TAKES_NUMBERS, &dtype) != CF_OK)
        return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    cf_tensor *product = multiply(cf_accumulable(a, dtype), cf_accumulable(b, dtype), &p);
    return cf_scope_return(scope, cf_as(product, dtype));
}

/* `k_place` is where the operand has k, counted from the end. */
static cf_status check_quantized(const cf_tensor *x, const cf_tensor *zero, int k_place) {
    if (!cf_is_int(x->dtype) || cf_dtypes[x->dtype].size != 1)
        return cf_fail(CF_ERR_DTYPE, "matmul_integer: needs integers of 8 bits or fewer, not %s",
                       cf_describe(x).text);
    if (!zero) return CF_OK;
    if (zero->device && zero->dtype != x->dtype)
        return cf_fail(CF_ERR_DTYPE, "matmul_integer: the zero point %s lacks the dtype of %s",
                       cf_describe(zero).text, cf_describe(x).text);
    if (extent_at(zero->shape, k_place) != 1)
        return cf_fail(CF_ERR_SHAPE, "matmul_integer: the zero point %s of %s varies along k",
                       cf_describe(zero).text, cf_describe(x).text);
    return cf_check_broadcast("matmul_integer", "the zero point", zero, x->shape);
}

/* One zero point for the whole operand, or one for each of the product's rows or columns. */
static cf_tensor *zero_points(cf_tensor *zero, const cf_tensor *x, const pairing *p, int64_t rows,
                              int64_t cols, bool batched) {
    if (!zero || !zero->device)
        return cf_full(x->device, x->dtype, CF_NO_DIMS, zero ? zero : cf_int(0));
    return zero->size > 1 && batched ? over_batch(zero, p, rows, cols) : zero;
}

cf_tensor *cf_matmul_integer(cf_tensor *a, cf_tensor *a_zero, cf_tensor *b, cf_tensor *b_zero) {
    cf_tensor *given[] = {a, b, a_zero, b_zero};
    cf_tensor *failed = cf_unusable_of("matmul_integer", given, 2, 4);
    if (failed) return failed;
    pairing p;
    if (pair("matmul_integer", a, b, &p) != CF_OK || check_quantized(a, a_zero, 1) != CF_OK ||
        check_quantized(b, b_zero, b->shape.count > 1 ? 2 : 1) != CF_OK)
        return cf_poison_last();
    if (a->size == 0 || b->size == 0)
        return cf_empty_product(given, CF_COUNT(given), CF_I32, cf_extents_dims(&p.result));
    cf_scope *scope = cf_scope_open();
    cf_tensor *left = cf_cast(a, CF_I32);
    if (!a_zero && !b_zero) return cf_scope_return(scope, multiply(left, cf_cast(b, CF_I32), &p));
    cf_tensor *in[] = {over_batch(left, &p, p.m, p.k), p.shares_b ? b : over_batch(b, &p, p.k, p.n),
                       zero_points(a_zero, a, &p, p.m, 1, true),
                       zero_points(b_zero, b, &p, 1, p.n, !p.shares_b)};
    int64_t entries = entries_of(&p);
    int64_t attrs[] = {entries,
                       in[0]->size / entries / p.k,
                       p.n,
                       p.k,
                       [4 + CF_ZEROS_A_STEP] = in[2]->size > 1,
                       [4 + CF_ZEROS_B_STEP] = in[3]->size > 1};
    return cf_scope_return(scope,
                           cf_record(&(cf_recipe){.op = CF_OP_MATMUL_INT,
                                                  .dtype = CF_I32,
                                                  .shape = cf_extents_dims(&p.result),
                                                  .attrs = cf_dims_of(attrs, CF_COUNT(attrs)),
                                                  .in = in,
                                                  .input_count = CF_COUNT(in)}));
}
