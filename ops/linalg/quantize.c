/* Linear quantisation, and its inverse. */
#include "ops/linalg/product.h"

static bool is_number(cf_dtype dtype) {
    return cf_dtype_is_float(dtype) || cf_dtype_is_integer(dtype);
}

static cf_status check(const char *name, cf_tensor *const in[3]) {
    const cf_tensor *x = in[0], *scale = in[1];
    if (!cf_is_float(scale->dtype))
        return cf_fail(CF_ERR_DTYPE, "%s: the scale must be a float, not %s", name,
                       cf_describe(scale).text);
    for (int i = 0; i < 3 && in[i]; i++) {
        if (!is_number(in[i]->dtype))
            return cf_fail(CF_ERR_DTYPE, "%s: needs numbers, not %s", name,
                           cf_describe(in[i]).text);
        CF_TRY(cf_check_broadcast(name, i == 1 ? "the scale" : "the zero point", in[i], x->shape));
    }
    return CF_OK;
}

/* A bare number takes its dtype from what it meets. */
static cf_tensor *operand_in(cf_tensor *x, cf_dtype dtype) {
    return x->device ? cf_as(x, dtype) : x;
}

cf_tensor *cf_quantize(cf_tensor *x, cf_tensor *scale, cf_tensor *zero, cf_dtype to) {
    cf_tensor *in[] = {x, scale, zero}, *failed = cf_unusable_of("quantize", in, 2, 3);
    if (failed) return failed;
    if (check("quantize", in) != CF_OK) return cf_poison_last();
    if (!is_number(to))
        return cf_poison(CF_ERR_DTYPE, "quantize: the target must be a number dtype");
    cf_scope *scope = cf_scope_open();
    /* The dtypes of quantisation always differ, so even a strict device lets them mix. */
    cf_dtype dtype = scale->device ? scale->dtype : cf_is_float(x->dtype) ? x->dtype : CF_F32;
    if (dtype != x->dtype && cf_is_float(x->dtype))
        dtype = x->dtype == CF_F64 ? CF_F64 : cf_accumulator(dtype);
    if (cf_dtypes[dtype].size == 1) dtype = CF_F32;
    cf_tensor *steps = cf_div(cf_as(x, dtype), operand_in(scale, dtype));

    /* Adding the zero point must not round anything that the target can hold. */
    cf_dtype wide = cf_is_int(to) && cf_dtypes[to].size > 2 ? CF_F64 : cf_accumulator(dtype);
    steps = cf_as(steps, wide);
    if (cf_is_int(to)) steps = cf_round(steps);
    if (zero) steps = cf_add(steps, operand_in(zero, wide));
    return cf_scope_return(scope, cf_cast_with(steps, to, CF_CAST_SATURATE));
}

cf_tensor *cf_dequantize(cf_tensor *q, cf_tensor *scale, cf_tensor *zero) {
    cf_tensor *in[] = {q, scale, zero}, *failed = cf_unusable_of("dequantize", in, 2, 3);
    if (failed) return failed;
    if (check("dequantize", in) != CF_OK) return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    cf_dtype dtype = scale->device ? scale->dtype : CF_F32, wide = cf_accumulator(dtype);
    if (zero) {
        cf_dtype exact = cf_dtype_holds(wide, q->dtype) ? wide : CF_F64;
        q = cf_sub(cf_as(q, exact), operand_in(zero, exact));
    }
    cf_tensor *values = cf_mul(cf_as(q, wide), operand_in(scale, wide));
    return cf_scope_return(scope, cf_as(values, dtype));
}
