/* Determinants and inverses, by Gaussian elimination with partial pivoting on a whole batch at
 * once. */
#include "ops/host.h"

/* Takes the first column off matrices of [batch, n, n], and multiplies its pivot into *product. */
static cf_tensor *eliminate(cf_tensor *a, cf_tensor **product) {
    int64_t batch = extent_of(a, 0), n = extent_of(a, 1);
    cf_tensor *chosen = cf_argmax(cf_abs(part_of(a, 2, 0, 1)), CF_DIMS(1), true);
    cf_tensor *row = cf_gather(a, 1, cf_expand(chosen, CF_DIMS(batch, 1, n)));
    cf_tensor *pivot = part_of(row, 2, 0, 1);
    /* Swapping the chosen row with the first one changes the sign. */
    *product = cf_mul(*product, cf_where(cf_equal(chosen, cf_int(0)), pivot, cf_neg(pivot)));
    cf_tensor *swapped =
        cf_where(cf_equal(positions_along(a, n, 1, 3), chosen), part_of(a, 1, 0, 1), a);
    cf_tensor *rest = part_of(swapped, 1, 1, n - 1);
    /* After a pivot of zero the product is zero, and must not become NaN. */
    cf_tensor *divisor = cf_where(cf_equal(pivot, cf_float(0)), cf_float(1), pivot);
    cf_tensor *multiples = cf_div(part_of(rest, 2, 0, 1), divisor);
    return cf_sub(part_of(rest, 2, 1, n - 1), cf_mul(multiples, part_of(row, 2, 1, n - 1)));
}

static cf_status check(const char *name, cf_tensor *x) {
    CF_TRY(cf_check_operand(name, "the input", x, CF_TAKES_FLOAT, 2, CF_MAX_RANK));
    if (extent_of(x, -1) != extent_of(x, -2))
        return cf_fail(CF_ERR_SHAPE, "%s: the matrices of %s are not square", name,
                       cf_describe(x).text);
    return x->size ? cf_check_unrolling(name, x->device, extent_of(x, -1)) : CF_OK;
}

cf_tensor *cf_det(cf_tensor *x) {
    cf_composite op = cf_composite_begin();
    if (check("det", x) != CF_OK) return cf_composite_fail(op);
    int batch_axes = rank_of(x) - 2;
    cf_tensor *a = merge_axes(cf_as(x, CF_F64), 0, batch_axes);
    cf_tensor *product = cf_ones(x->device, CF_F64, CF_DIMS(extent_of(a, 0), 1, 1));
    for (int64_t spent = 0; cf_tensor_size(a) > 0; a = eliminate(a, &product))
        if (cf_spend(&spent, CF_STEP_NANOSECONDS) != CF_OK) return cf_composite_fail(op);
    if (a->status != CF_OK) return cf_composite_end(op, a);
    return cf_composite_end(op, cf_as(cf_reshape(product, extents_of(x, 0, batch_axes)), x->dtype));
}

/* Clears the first column of [batch, n, columns] but for row `step`, and takes it off. */
static cf_tensor *clear_column(cf_tensor *a, int64_t step) {
    int64_t batch = extent_of(a, 0), rest = extent_of(a, 2) - 1;
    cf_tensor *rows = positions_along(a, extent_of(a, 1), 1, 3);
    cf_tensor *sizes =
        cf_where(cf_less(rows, cf_int(step)), cf_float(-1), cf_abs(part_of(a, 2, 0, 1)));
    cf_tensor *chosen = cf_argmax(sizes, CF_DIMS(1), true);
    cf_tensor *row = cf_gather(a, 1, cf_expand(chosen, CF_DIMS(batch, 1, rest + 1)));
    cf_tensor *unit = cf_div(part_of(row, 2, 1, rest), part_of(row, 2, 0, 1));
    cf_tensor *swapped = cf_where(cf_equal(rows, chosen), part_of(a, 1, step, 1), a);
    return cf_where(cf_equal(rows, cf_int(step)), unit,
                    cf_sub(part_of(swapped, 2, 1, rest), cf_mul(part_of(swapped, 2, 0, 1), unit)));
}

cf_tensor *cf_inverse(cf_tensor *x) {
    cf_composite op = cf_composite_begin();
    if (check("inverse", x) != CF_OK) return cf_composite_fail(op);
    if (x->size == 0) return cf_composite_end(op, x);
    int64_t n = extent_of(x, -1), spent = 0;
    cf_tensor *a = merge_axes(cf_as(x, CF_F64), 0, rank_of(x) - 2);
    cf_tensor *identity = cf_equal(positions_along(x, n, 0, 2), positions_along(x, n, 1, 2));
    a = joined(a, cf_expand(cf_as(identity, CF_F64), cf_tensor_shape(a)), 2);
    for (int64_t step = 0; step < n && a->status == CF_OK; a = clear_column(a, step++))
        if (cf_spend(&spent, CF_STEP_NANOSECONDS) != CF_OK) return cf_composite_fail(op);
    return cf_composite_end(op, cf_as(cf_reshape(a, x->shape), x->dtype));
}
