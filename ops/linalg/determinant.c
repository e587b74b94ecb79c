/* Determinants and inverses, by Gaussian elimination with partial pivoting on a whole batch at
 * once. */
#include "ops/composite.h"

enum { MATRICES, PRODUCT };

/* In a loop of one iteration, it is a view. */
static cf_tensor *line(const cf_scan_spec *spec, cf_tensor *x, int axis, cf_tensor *k) {
    return spec->count == 1 ? part_of(x, axis, 0, 1) : cf_select(x, axis, insert_axis(k, 0));
}

/* Of matrices of [batch, n, columns]: the row from k on whose entry in column k is the largest. */
typedef struct {
    cf_tensor *row, *pivot, *index;
    cf_tensor *swapped, *column; /* The matrices with row k in its place, and their column k. */
} pivoting;

static pivoting find_pivot(const cf_scan_spec *spec, cf_tensor *a, cf_tensor *k) {
    cf_tensor *rows = positions_along(a, extent_of(a, 1), 1, 3), *column = line(spec, a, 2, k);
    cf_tensor *sizes = cf_where(cf_less(rows, k), cf_float(-1), cf_abs(column));
    cf_tensor *index = cf_argmax(sizes, CF_DIMS(1), true), *is_chosen = cf_equal(rows, index);
    cf_tensor *row =
        cf_gather(a, 1, cf_expand(index, CF_DIMS(extent_of(a, 0), 1, extent_of(a, 2))));
    cf_tensor *top = line(spec, a, 1, k);
    return (pivoting){row, line(spec, row, 2, k), index, cf_where(is_chosen, top, a),
                      cf_where(is_chosen, line(spec, top, 2, k), column)};
}

/* Clears column k below the diagonal, and multiplies its pivot into the product. Nothing reads the
 * rows and the columns up to k again. */
static cf_status eliminate(void *context, cf_tensor *k, cf_tensor *const *in, cf_tensor **out) {
    const pivoting p = find_pivot(context, in[MATRICES], k);
    /* Swapping the chosen row with row k changes the sign. */
    out[PRODUCT] = cf_mul(in[PRODUCT], cf_where(cf_equal(p.index, k), p.pivot, cf_neg(p.pivot)));
    /* After a pivot of zero the product is zero, and must not become NaN. */
    cf_tensor *divisor = cf_where(cf_equal(p.pivot, cf_float(0)), cf_float(1), p.pivot);
    out[MATRICES] = cf_sub(p.swapped, cf_mul(cf_div(p.column, divisor), p.row));
    return CF_OK;
}

static cf_status check(const char *name, cf_tensor *x) {
    CF_TRY(cf_check_operand(name, "the input", x, CF_TAKES_FLOAT, 2, CF_MAX_RANK));
    if (extent_of(x, -1) != extent_of(x, -2))
        return cf_fail(CF_ERR_SHAPE, "%s: the matrices of %s are not square", name,
                       cf_describe(x).text);
    return CF_OK;
}

/* A loop keeps its shapes, so each takes a quarter of the columns, and what is done is cut off. */
cf_tensor *cf_det(cf_tensor *x) {
    cf_composite op = cf_composite_begin();
    if (check("det", x) != CF_OK) return cf_composite_fail(op);
    int batch_axes = rank_of(x) - 2;
    cf_tensor *a = merge_axes(cf_as(x, CF_F64), 0, batch_axes);
    cf_tensor *product = cf_ones(x->device, CF_F64, CF_DIMS(extent_of(a, 0), 1, 1));
    while (cf_tensor_size(a) > 0) {
        int64_t n = extent_of(a, 1), done = cf_ceil_div(n, 4);
        cf_scan_spec spec = {.size = sizeof spec, .body = eliminate, .count = done, .carried = 2};
        spec.context = &spec;
        cf_tensor *out[2];
        if (cf_scan(x->device, &spec, (cf_tensor *[]){a, product}, out) != CF_OK)
            return cf_composite_fail(op);
        a = part_of(part_of(out[MATRICES], 1, done, n - done), 2, done, n - done);
        product = out[PRODUCT];
    }
    if (a->status != CF_OK) return cf_composite_end(op, a);
    return cf_composite_end(op, cf_as(cf_reshape(product, extents_of(x, 0, batch_axes)), x->dtype));
}

/* Clears column k but for row k. */
static cf_status clear_column(void *context, cf_tensor *k, cf_tensor *const *in, cf_tensor **out) {
    cf_tensor *a = in[MATRICES];
    const pivoting p = find_pivot(context, a, k);
    cf_tensor *unit = cf_div(p.row, p.pivot);
    out[MATRICES] = cf_where(cf_equal(positions_along(a, extent_of(a, 1), 1, 3), k), unit,
                             cf_sub(p.swapped, cf_mul(p.column, unit)));
    return CF_OK;
}

cf_tensor *cf_inverse(cf_tensor *x) {
    cf_composite op = cf_composite_begin();
    if (check("inverse", x) != CF_OK) return cf_composite_fail(op);
    if (x->size == 0) return cf_composite_end(op, x);
    int64_t n = extent_of(x, -1);
    cf_tensor *a = merge_axes(cf_as(x, CF_F64), 0, rank_of(x) - 2);
    cf_tensor *identity = cf_equal(positions_along(x, n, 0, 2), positions_along(x, n, 1, 2));
    a = joined(a, cf_expand(cf_as(identity, CF_F64), cf_tensor_shape(a)), 2);
    cf_scan_spec spec = {.size = sizeof spec, .body = clear_column, .count = n, .carried = 1};
    spec.context = &spec;
    if (cf_scan(x->device, &spec, &a, &a) != CF_OK) return cf_composite_fail(op);
    return cf_composite_end(op, cf_as(cf_reshape(part_of(a, 2, n, n), x->shape), x->dtype));
}
