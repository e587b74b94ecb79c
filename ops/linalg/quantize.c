/* Linear quantisation, and its inverse. */
#include "ops/linalg/product.h"

static bool is_number(cf_dtype dtype) {
    return cf_dtype_is_float(dtype) || cf_dtype_is_integer(dtype);
}

static cf_status check(const char *name, cf_tensor *const in[3]) {
    const cf_tensor *x = in[0], *scale = in[1];
    if (!x->device) return cf_fail(CF_ERR_DEVICE, "%s: a bare number is on no device", name);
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

/* A bare zero point takes the integers' dtype if it can. */
static cf_tensor *record(cf_op op, cf_tensor *in[3], cf_dtype dtype) {
    if (in[2] && !in[2]->device) {
        cf_common to = {in[0]->device, op == CF_OP_QUANTIZE ? dtype : in[0]->dtype};
        uint64_t element;
        if (!cf_is_int(in[2]->dtype) || !cf_is_int(to.dtype) ||
            !cf_number_store(cf_number_load(in[2]->dtype, cf_tensor_buffer(in[2])->data), to.dtype,
                             CF_CAST_CHECKED, &element))
            to.dtype = CF_F64;
        in[2] = cf_operand_as(cf_ops[op].name, in[2], to);
    }
    return cf_record(&(cf_recipe){
        .op = op, .dtype = dtype, .shape = in[0]->shape, .in = in, .input_count = in[2] ? 3 : 2});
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
    in[0] = cf_as(x, dtype);
    in[1] = cf_operand_as("quantize", scale, (cf_common){x->device, dtype});
    /* The quotient rounds to the dtype that it is taken in. */
    if (dtype != cf_accumulator(dtype)) {
        in[0] = cf_as(cf_div(in[0], in[1]), cf_accumulator(dtype));
        in[1] = cf_float_like(in[0], 1);
    }
    return cf_scope_return(scope, record(CF_OP_QUANTIZE, in, to));
}

cf_tensor *cf_dequantize(cf_tensor *q, cf_tensor *scale, cf_tensor *zero) {
    cf_tensor *in[] = {q, scale, zero}, *failed = cf_unusable_of("dequantize", in, 2, 3);
    if (failed) return failed;
    if (check("dequantize", in) != CF_OK) return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    cf_dtype dtype = scale->device ? scale->dtype : CF_F32, wide = cf_accumulator(dtype);
    in[1] = cf_operand_as("dequantize", scale, (cf_common){q->device, wide});
    return cf_scope_return(scope, record(CF_OP_DEQUANTIZE, in, dtype));
}
