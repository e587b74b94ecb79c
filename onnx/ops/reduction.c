/* Reductions, scans and order. */
#include "onnx/ops/fold.h"

#include <math.h>

typedef cf_tensor *reducer(cf_tensor *x, cf_dims axes, bool keep);

/* A compound op on integers works in f64, and one on narrow floats in f32. */
static cf_tensor *as_real(cf_tensor *x) {
    return cf_dtype_is_float(cf_tensor_dtype(x)) ? widened_if_float(x) : cf_cast(x, CF_F64);
}

static cf_tensor *sum_of_magnitudes(cf_tensor *x, cf_dims axes, bool keep) {
    return cf_sum(cf_abs(x), axes, keep);
}

static cf_tensor *sum_of_squares(cf_tensor *x, cf_dims axes, bool keep) {
    x = widened_if_float(x);
    return cf_sum(cf_mul(x, x), axes, keep);
}

static cf_tensor *euclidean_norm(cf_tensor *x, cf_dims axes, bool keep) {
    return cf_sqrt(sum_of_squares(as_real(x), axes, keep));
}

static cf_tensor *log_of_sum(cf_tensor *x, cf_dims axes, bool keep) {
    return cf_log(cf_sum(as_real(x), axes, keep));
}

/* Shifted by the largest value so that exp cannot overflow, unless that is infinite. Its term
 * is then 1, which would swallow the others if they are tiny, so the ones are counted apart. */
static cf_tensor *log_of_sum_of_exps(cf_tensor *x, cf_dims axes, bool keep) {
    if (cf_tensor_size(x) == 0) return log_of_sum(x, axes, keep);
    x = as_real(x);
    cf_tensor *largest = cf_max(x, axes, true);
    cf_tensor *shift = cf_where(cf_is_inf(largest), cf_float(0), largest);
    cf_tensor *terms = cf_exp(cf_sub(x, shift));
    cf_tensor *ones = cf_cast(cf_equal(terms, cf_float(1)), cf_tensor_dtype(x));
    cf_tensor *ties = cf_sub(cf_sum(ones, axes, keep), cf_float(1));
    cf_tensor *logarithm = cf_log1p(cf_add(cf_sum(cf_sub(terms, ones), axes, keep), ties));
    return cf_add(logarithm, cf_reshape(shift, cf_tensor_shape(logarithm)));
}

/* The engine refuses an extreme of nothing, and ONNX gives the far end of the dtype. */
static cf_tensor *extreme_of_nothing(cf_tensor *x, cf_dims axes, bool keep, double far_end) {
    cf_tensor *shaped = cf_any(x, axes, keep);
    if (cf_tensor_status(shaped) != CF_OK) return shaped;
    cf_dtype dtype = cf_tensor_dtype(x);
    if (dtype == CF_BOOL && far_end < 0) far_end = 0;
    return cf_cast(cf_full(cf_tensor_device(x), CF_F32, cf_tensor_shape(shaped), cf_float(far_end)),
                   dtype);
}

static cf_tensor *largest_of(cf_tensor *x, cf_dims axes, bool keep) {
    return cf_tensor_size(x) ? cf_max(x, axes, keep) : extreme_of_nothing(x, axes, keep, -INFINITY);
}

static cf_tensor *smallest_of(cf_tensor *x, cf_dims axes, bool keep) {
    return cf_tensor_size(x) ? cf_min(x, axes, keep) : extreme_of_nothing(x, axes, keep, INFINITY);
}

#define REDUCTIONS(X) /* name, the opset that made its axes an input, op */                        \
    X(ReduceSum, 13, cf_sum)                                                                       \
    X(ReduceProd, 18, cf_prod)                                                                     \
    X(ReduceMean, 18, cf_mean)                                                                     \
    X(ReduceMax, 18, largest_of)                                                                   \
    X(ReduceMin, 18, smallest_of)                                                                  \
    X(ReduceL1, 18, sum_of_magnitudes)                                                             \
    X(ReduceL2, 18, euclidean_norm)                                                                \
    X(ReduceSumSquare, 18, sum_of_squares)                                                         \
    X(ReduceLogSum, 18, log_of_sum)                                                                \
    X(ReduceLogSumExp, 18, log_of_sum_of_exps)

#define ID(name, ...) OP_##name,
#define REDUCER(name, since, op) op,
enum { REDUCTIONS(ID) };
static reducer *const reducers[] = {REDUCTIONS(REDUCER)};

/* The number of elements of a shape, which exporters find this way. */
static cf_onnx_value *fold_product(cf_import *node, const cf_onnx_value *x, bool keep) {
    if (!x->host || x->dtype != CF_I64 || x->shape.count != 1) return NULL;
    int64_t product = cf_extent_of(cf_dims_of(x->host, (int)x->size), 0, (int)x->size);
    return cf_reshaped(node, cf_host_scalar(node, CF_I64, product), keep ? CF_DIMS(1) : CF_NO_DIMS);
}

static cf_tensor *import_reduce(cf_import *node) {
    reducer *reduce = reducers[cf_variant(node)];
    const cf_onnx_value *x = cf_input_value(node, 0);
    cf_dims listed = list_operand(node, "axes", 1);
    bool keep = cf_attr_flag(node, "keepdims", true);
    /* Reducing over no axis still squares each element, or whatever the op does besides. */
    if (cf_attr_flag(node, "noop_with_empty_axes", false) && listed.count == 0) {
        cf_tensor *column = cf_reshape(cf_input(node, 0), CF_DIMS(x->size, 1));
        return cf_reshape(converted(reduce(column, CF_DIMS(1), false), x->dtype), x->shape);
    }
    dim_list axes = cf_axes_or_all(node, listed, x->shape.count);
    cf_onnx_value *folded = reduce == cf_prod ? fold_product(node, x, keep) : NULL;
    if (folded) return cf_give(node, folded);
    return converted(reduce(cf_input(node, 0), as_dims(&axes), keep), x->dtype);
}

enum { SMALLEST, LARGEST };

static cf_tensor *import_arg_extreme(cf_import *node) {
    reducer *find = cf_variant(node) == LARGEST ? cf_argmax : cf_argmin;
    int axis = axis_attr(node, 0);
    bool keep = cf_attr_flag(node, "keepdims", true);
    cf_tensor *x = cf_input(node, 0);
    if (!cf_attr_flag(node, "select_last_index", false)) return find(x, CF_DIMS(axis), keep);
    return cf_sub(cf_int(extent_of(x, axis) - 1),
                  find(cf_flip(x, CF_DIMS(axis)), CF_DIMS(axis), keep));
}

/* With sorted = 0 any order is right, so the sorted one is too. */
static cf_tensor *import_top_k(cf_import *node) {
    int64_t k = cf_input_int(node, 1, cf_attr_int(node, "k", 0));
    cf_attr_flag(node, "sorted", true);
    cf_indexed top = cf_topk_with_indices(cf_input(node, 0), k, axis_attr(node, -1),
                                          cf_attr_flag(node, "largest", true));
    cf_set_output(node, 1, top.indices);
    return top.values;
}

enum { SUMS, PRODUCTS };

static cf_tensor *import_cumulative(cf_import *node) {
    bool multiplies = cf_variant(node) == PRODUCTS, reverse = cf_attr_flag(node, "reverse", false);
    int axis = cf_axis_in(node, cf_input_int(node, 1, 0), cf_input_shape(node, 0).count);
    if (cf_import_failed(node)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    if (reverse) x = cf_flip(x, CF_DIMS(axis));
    if (cf_attr_flag(node, "exclusive", false) && extent_of(x, axis) > 0)
        x = cf_pad_one_axis(x, axis, 1, -1, cf_int(multiplies));
    x = multiplies ? cf_cumprod(x, axis) : cf_cumsum(x, axis);
    return reverse ? cf_flip(x, CF_DIMS(axis)) : x;
}

static cf_tensor *import_log_cumsum_exp(cf_import *node) {
    return cf_log_cumsum_exp(cf_input(node, 0), axis_attr(node, 0));
}

#define REDUCTION_ROWS(name, since, op)                                                            \
    {#name, 1, {1, 1}, 1, "axes:I keepdims:i noop_with_empty_axes:i=0", import_reduce, OP_##name}, \
        {#name, since, {1, 2}, 1, "keepdims:i noop_with_empty_axes:i", import_reduce, OP_##name},

#define ARG "axis:i keepdims:i"

const cf_importer cf_reduction_importers[] = {
    {"ArgMax", 1, {1, 1}, 1, ARG " select_last_index:i=0", import_arg_extreme, LARGEST},
    {"ArgMin", 1, {1, 1}, 1, ARG " select_last_index:i=0", import_arg_extreme, SMALLEST},
    {"ArgMax", 12, {1, 1}, 1, ARG " select_last_index:i", import_arg_extreme, LARGEST},
    {"ArgMin", 12, {1, 1}, 1, ARG " select_last_index:i", import_arg_extreme, SMALLEST},
    {"TopK", 1, {1, 1}, 2, "axis:i k:i!", import_top_k, 0},
    {"TopK", 10, {2, 2}, 2, "axis:i largest:i=1 sorted:i=1", import_top_k, 0},
    {"TopK", 11, {2, 2}, 2, "axis:i largest:i sorted:i", import_top_k, 0},
    {"CumSum", 11, {2, 2}, 1, "exclusive:i reverse:i", import_cumulative, SUMS},
    {"CumProd", 26, {2, 2}, 1, "exclusive:i reverse:i", import_cumulative, PRODUCTS},
    {"LogCumSumExp", 29, {1, 1}, 1, "axis:i", import_log_cumsum_exp, 0},
    /* clang-format off */
    REDUCTIONS(REDUCTION_ROWS)
    {0},
    /* clang-format on */
};
