/* Quantised layers: convolution on integers, and the ways into bytes around it. */
#include "ops/composite.h"
#include "ops/linalg/window.h"

static cf_quantized quantize_to_range(cf_tensor *x) {
    cf_tensor *zero = cf_float(0);
    cf_tensor *values = cf_tensor_size(x) ? x : cf_sum(x, CF_NO_DIMS, false);
    cf_tensor *low = cf_minimum(cf_min(values, CF_NO_DIMS, false), zero);
    cf_tensor *high = cf_maximum(cf_max(values, CF_NO_DIMS, false), zero);
    cf_quantized q;
    q.scale = cf_where(cf_equal(low, high), cf_float(1), cf_div(cf_sub(high, low), cf_float(255)));
    q.zero = cf_as(cf_round(cf_neg(cf_div(low, q.scale))), CF_U8);
    q.values = cf_quantize(x, q.scale, q.zero, CF_U8);
    return q;
}

cf_quantized cf_quantize_dynamic(cf_tensor *x) {
    cf_composite op = cf_composite_begin();
    cf_status status =
        cf_check_operand("quantize_dynamic", "the input", x, CF_TAKES_FLOAT, 0, CF_MAX_RANK);
    cf_quantized q = status == CF_OK ? quantize_to_range(cf_as(x, CF_F32))
                                     : (cf_quantized){.values = cf_poison_last()};
    cf_composite_end_all(op, (cf_tensor * *[]){&q.values, &q.scale, &q.zero}, 3);
    return q;
}

static cf_status check_parameter(const char *name, const char *what, cf_tensor *x, unsigned takes,
                                 cf_dims shape) {
    CF_TRY(cf_check_operand(name, what, x, takes, 0, CF_MAX_RANK));
    return cf_check_broadcast(name, what, x, shape);
}

static cf_status check_requantize(cf_tensor *sums, cf_tensor *scale, cf_tensor *zero) {
    const char *name = "requantize";
    CF_TRY(cf_check_operand(name, "the sums", sums, CF_TAKES_INT, 0, CF_MAX_RANK));
    CF_TRY(check_parameter(name, "the scale", scale, CF_TAKES_FLOAT, sums->shape));
    return zero ? check_parameter(name, "the zero point", zero, CF_TAKES_INT, sums->shape) : CF_OK;
}

cf_tensor *cf_requantize(cf_tensor *sums, cf_tensor *scale, cf_tensor *zero) {
    cf_composite op = cf_composite_begin();
    if (check_requantize(sums, scale, zero) != CF_OK) return cf_composite_fail(op);
    scale = cf_working_float(scale);
    cf_tensor *steps = cf_plus_optional(cf_round(cf_mul(cf_as_like(sums, scale), scale)), zero);
    return cf_composite_end(op, cf_cast_with(steps, zero ? zero->dtype : CF_U8, CF_CAST_SATURATE));
}

/* Bytes, with a zero point of one element or of `count`. */
static cf_status check_bytes(const char *name, const char *what, cf_quantized q, int64_t count) {
    CF_TRY(cf_check_operand(name, what, q.values, CF_TAKES_INT, 3, CF_MAX_RANK));
    if (cf_dtypes[q.values->dtype].size != 1)
        return cf_fail(CF_ERR_DTYPE, "%s: needs integers of 8 bits or fewer, not %s", name,
                       cf_describe(q.values).text);
    if (!q.zero) return CF_OK;
    CF_TRY(check_parameter(name, "a zero point", q.zero, CF_TAKES_INT, CF_DIMS(count)));
    if (q.zero->dtype == q.values->dtype) return CF_OK;
    return cf_fail(CF_ERR_DTYPE, "%s: the zero point %s lacks the dtype of %s", name,
                   cf_describe(q.zero).text, cf_describe(q.values).text);
}

static cf_tensor *convolve(const char *name, cf_quantized x, cf_quantized weights, int64_t groups,
                           const cf_window *window) {
    if (check_bytes(name, "the input", x, 1) != CF_OK ||
        check_bytes(name, "the weights", weights, extent_of(weights.values, 0)) != CF_OK)
        return cf_poison_last();
    return cf_convolve_bytes(name, (cf_tensor *[]){x.values, weights.values, x.zero, weights.zero},
                             groups, window);
}

cf_tensor *cf_conv_integer(cf_tensor *x, cf_tensor *x_zero, cf_tensor *weights,
                           cf_tensor *weight_zero, int64_t groups, const cf_window *window) {
    cf_composite op = cf_composite_begin();
    return cf_composite_end(op,
                            convolve("conv_integer", (cf_quantized){x, NULL, x_zero},
                                     (cf_quantized){weights, NULL, weight_zero}, groups, window));
}

cf_tensor *cf_conv_quantized(cf_quantized x, cf_quantized weights, cf_tensor *bias,
                             cf_tensor *scale, cf_tensor *zero, int64_t groups,
                             const cf_window *window) {
    const char *name = "conv_quantized";
    cf_composite op = cf_composite_begin();
    cf_tensor *sums = convolve(name, x, weights, groups, window);
    cf_dims one = CF_DIMS(1), channels = CF_DIMS(extent_of(sums, 1));
    if (cf_tensor_status(sums) != CF_OK ||
        check_parameter(name, "the input's scale", x.scale, CF_TAKES_FLOAT, one) != CF_OK ||
        check_parameter(name, "the weights' scale", weights.scale, CF_TAKES_FLOAT, channels) !=
            CF_OK ||
        check_parameter(name, "the result's scale", scale, CF_TAKES_FLOAT, one) != CF_OK ||
        (zero &&
         check_parameter(name, "the result's zero point", zero, CF_TAKES_INT, one) != CF_OK) ||
        (bias && check_parameter(name, "the bias", bias, CF_TAKES_INT, channels) != CF_OK))
        return cf_composite_fail(op);
    int rank = rank_of(sums);
    cf_tensor *step =
        cf_mul(cf_working_float(x.scale), cf_working_float(cf_along_axis(weights.scale, 1, rank)));
    sums = cf_plus_optional(sums, cf_along_axis(bias, 1, rank));
    return cf_composite_end(op, cf_requantize(sums, cf_div(step, cf_as_like(scale, step)), zero));
}
