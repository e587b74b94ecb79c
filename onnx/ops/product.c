/* Products of matrices, and what else takes whole ones. */
#include "onnx/ops/fold.h"

#include <math.h>

static cf_tensor *import_matmul(cf_import *node) {
    if (!cf_expect_one_dtype(node, 0, 2)) return NULL;
    return cf_matmul(cf_input(node, 0), cf_input(node, 1));
}

static cf_tensor *times(cf_import *node, cf_tensor *x, const char *attribute) {
    double factor = cf_attr_float(node, attribute, 1);
    if (factor == 1 || cf_dtype_is_float(cf_input_dtype(node, 0))) return scaled(x, factor);
    if (factor == floor(factor) && fabs(factor) < 0x1p63) return cf_mul(x, cf_int((int64_t)factor));
    return cf_refuse(node, CF_ERR_UNSUPPORTED,
                     "the attribute '%s' is %g, which is not whole, on integers", attribute,
                     factor);
}

static cf_tensor *matrix(cf_import *node, int index, const char *transposed, bool widen) {
    cf_tensor *x = cf_input(node, index);
    if (cf_attr_int(node, transposed, 0) && rank_of(x) > 1) x = cf_transpose(x);
    return widen ? widened_if_float(x) : x;
}

/* Gemm is one op, so it rounds once. The casts cost nothing: a matmul widens as it loads. */
static cf_tensor *import_gemm(cf_import *node) {
    bool any_rank = cf_opset(node) >= 29;
    if (!cf_expect_rank(node, 0, any_rank ? 1 : 2, any_rank ? CF_MAX_RANK : 2) ||
        !cf_expect_rank(node, 1, 2, 2) ||
        !cf_expect_rank(node, 2, 0, cf_input_shape(node, 0).count) ||
        !cf_expect_one_dtype(node, 0, 3))
        return NULL;
    /* As in BLAS, with a beta of 0 not even a NaN in C counts. */
    bool adds = cf_has_input(node, 2) && cf_attr_float(node, "beta", 1) != 0;
    bool compound = adds || cf_attr_float(node, "alpha", 1) != 1;
    cf_tensor *product =
        cf_matmul(matrix(node, 0, "transA", compound), matrix(node, 1, "transB", compound));
    if (!cf_import_check(node, cf_tensor_status(product))) return NULL;
    cf_tensor *result = times(node, product, "alpha");
    if (adds) {
        cf_tensor *addend = times(node, widened_if_float(cf_input(node, 2)), "beta");
        result = cf_add(result, cf_expand(addend, cf_tensor_shape(product)));
    }
    return result ? converted(result, cf_input_dtype(node, 0)) : NULL;
}

static cf_tensor *import_einsum(cf_import *node) {
    int count = cf_input_count(node);
    cf_tensor **operands = cf_scratch(node, (size_t)count, sizeof *operands);
    if (!cf_expect_all_inputs(node) || !cf_expect_one_dtype(node, 0, count)) return NULL;
    for (int i = 0; i < count; i++)
        operands[i] = cf_input(node, i);
    return cf_einsum(cf_attr_string(node, "equation", ""), operands, (size_t)count);
}

/* Inverse if the variant is true, and else Det. */
static cf_tensor *import_elimination(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    return cf_variant(node) ? cf_inverse(x) : cf_det(x);
}

static cf_tensor *import_distances(cf_import *node) {
    bool root = cf_attr_choice(node, "metric", "sqeuclidean euclidean");
    if (!cf_expect_floats(node, 0, 2, 2) ||
        !cf_expect_extents(node, 1, CF_DIMS(-1, cf_input_shape(node, 0).at[1])))
        return NULL;
    cf_tensor *gaps =
        cf_sub(insert_axis(widened(cf_input(node, 0)), 1), widened(cf_input(node, 1)));
    cf_tensor *squares = cf_sum(cf_mul(gaps, gaps), CF_DIMS(2), false);
    return converted(root ? cf_sqrt(squares) : squares, cf_input_dtype(node, 0));
}

#define GEMM_ATTRIBUTES "alpha:f beta:f transA:i transB:i"

const cf_importer cf_product_importers[] = {
    {"MatMul", 1, {2, 2}, 1, "", import_matmul, 0},
    {"Gemm", 1, {3, 3}, 1, GEMM_ATTRIBUTES " broadcast:i", import_gemm, 0},
    {"Gemm", 7, {3, 3}, 1, GEMM_ATTRIBUTES, import_gemm, 0},
    {"Gemm", 11, {2, 3}, 1, GEMM_ATTRIBUTES, import_gemm, 0},
    {"Einsum", 12, {1, CF_MANY}, 1, "equation:s!", import_einsum, 0},
    {"Det", 11, {1, 1}, 1, "", import_elimination, false},
    {"com.microsoft.Inverse", 1, {1, 1}, 1, "", import_elimination, true},
    {"com.microsoft.CDist", 1, {2, 2}, 1, "metric:s", import_distances, 0},
    {0},
};
