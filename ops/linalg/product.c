#include "ops/linalg/product.h"

cf_tensor *cf_unusable_of(const char *name, cf_tensor *const *operands, int required, int count) {
    cf_tensor *failed = cf_unusable(name, operands, (size_t)required);
    for (int i = required; i < count && !failed; i++)
        if (operands[i]) failed = cf_unusable(name, &operands[i], 1);
    return failed;
}

cf_status cf_product_dtype(const char *name, cf_tensor *const *operands, size_t count,
                           unsigned takes, cf_dtype *dtype) {
    cf_scope *scope = cf_scope_open();
    cf_common common = {0};
    cf_tensor *failed =
        cf_reject_mix(name, operands, count - !operands[count - 1], 0, takes, &common);
    cf_status status = failed ? cf_tensor_status(failed) : CF_OK;
    cf_scope_close(scope);
    *dtype = common.dtype;
    return status;
}

cf_dtype cf_accumulator(cf_dtype dtype) {
    bool wide = cf_dtypes[dtype].size == 8;
    if (cf_is_float(dtype)) return wide ? CF_F64 : CF_F32;
    return wide ? CF_I64 : CF_I32;
}

cf_tensor *cf_accumulable(cf_tensor *x, cf_dtype dtype) {
    return cf_as(cf_as(x, dtype), cf_accumulator(dtype));
}

cf_tensor *cf_empty_product(cf_tensor *const *operands, size_t count, cf_dtype dtype,
                            cf_dims shape) {
    cf_scope *scope = cf_scope_open();
    cf_tensor *zero = cf_zeros(operands[0]->device, dtype, CF_DIMS(1));
    for (size_t i = 0; i < count; i++) {
        if (!operands[i] || !operands[i]->device) continue;
        cf_tensor *nothing = cf_as(cf_as_strided(operands[i], CF_DIMS(0), CF_DIMS(1), 0), dtype);
        zero = cf_cat((cf_tensor *[]){zero, nothing}, 2, 0);
    }
    return cf_scope_return(scope, cf_expand(cf_reshape(zero, CF_NO_DIMS), shape));
}

cf_tensor *cf_record_product(cf_tensor *a, cf_tensor *b, int64_t batch, int64_t k, cf_dims shape) {
    cf_tensor *in[] = {a, b}, *failed = cf_unusable("matmul", in, 2);
    if (failed) return failed;
    if (a->size == 0 || b->size == 0) return cf_empty_product(in, 2, a->dtype, shape);
    int64_t attrs[] = {batch, a->size / batch / k, b->size / batch / k, k};
    return cf_record(&(cf_recipe){.op = CF_OP_MATMUL,
                                  .dtype = a->dtype,
                                  .shape = shape,
                                  .attrs = cf_dims_of(attrs, 4),
                                  .in = in,
                                  .input_count = 2});
}
