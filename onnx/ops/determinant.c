/* Det, by Gaussian elimination with partial pivoting on a whole batch at once. */
#include "onnx/ops/effort.h"
#include "onnx/ops/operands.h"

/* Takes the first column off matrices of [batch, n, n], and multiplies its pivot into *product. */
static cf_tensor *eliminate(cf_import *node, cf_tensor *a, cf_tensor **product) {
    int64_t batch = extent_of(a, 0), n = extent_of(a, 1);
    cf_tensor *chosen = cf_argmax(cf_abs(part_of(a, 2, 0, 1)), CF_DIMS(1), true);
    cf_tensor *row = cf_gather(a, 1, cf_expand(chosen, CF_DIMS(batch, 1, n)));
    cf_tensor *pivot = part_of(row, 2, 0, 1);
    /* Swapping the chosen row with the first one changes the sign. */
    *product = cf_mul(*product, cf_where(cf_equal(chosen, cf_int(0)), pivot, cf_neg(pivot)));
    cf_tensor *swapped =
        cf_where(cf_equal(cf_positions_along(node, n, 1, 3), chosen), part_of(a, 1, 0, 1), a);
    cf_tensor *rest = part_of(swapped, 1, 1, n - 1);
    /* After a pivot of zero the product is zero, and must not become NaN. */
    cf_tensor *divisor = cf_where(cf_equal(pivot, cf_float(0)), cf_float(1), pivot);
    cf_tensor *multiples = cf_div(part_of(rest, 2, 0, 1), divisor);
    return cf_sub(part_of(rest, 2, 1, n - 1), cf_mul(multiples, part_of(row, 2, 1, n - 1)));
}

static cf_tensor *import_det(cf_import *node) {
    if (!cf_expect_floats(node, 0, 2, CF_MAX_RANK)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    if (extent_of(x, -1) != extent_of(x, -2))
        return cf_refuse(node, CF_ERR_SHAPE, "the matrices are not square");
    if (cf_tensor_size(x) > 0 && !cf_may_unroll(node, extent_of(x, -1))) return NULL;
    int batch_axes = rank_of(x) - 2;
    cf_tensor *a = merge_axes(converted(x, CF_F64), 0, batch_axes);
    cf_tensor *product = cf_ones(cf_import_device(node), CF_F64, CF_DIMS(extent_of(a, 0), 1, 1));
    int64_t spent = 0;
    while (cf_tensor_status(a) == CF_OK && cf_tensor_size(a) > 0 &&
           cf_spend(node, &spent, CF_STEP_NANOSECONDS))
        a = eliminate(node, a, &product);
    if (cf_tensor_status(a) != CF_OK) return a;
    return cast_like(cf_reshape(product, extents_of(x, 0, batch_axes)), x);
}

const cf_importer cf_determinant_importers[] = {
    {"Det", 11, {1, 1}, 1, "", import_det, 0},
    {0},
};
