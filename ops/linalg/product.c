#include "ops/linalg/product.h"

#include "core/device.h"
#include "core/error.h"

cf_tensor *cf_unusable_of(const char *name, cf_tensor *const *operands, int required, int count) {
    cf_tensor *failed = cf_unusable(name, operands, (size_t)required);
    for (int i = required; i < count && !failed; i++)
        if (operands[i]) failed = cf_unusable(name, &operands[i], 1);
    return failed;
}

bool cf_broadcasts_to(cf_dims shape, cf_dims target) {
    if (shape.count > target.count) return false;
    for (int i = 1; i <= shape.count; i++) {
        int64_t extent = shape.at[shape.count - i];
        if (extent != 1 && extent != target.at[target.count - i]) return false;
    }
    return true;
}

cf_status cf_product_dtype(const char *name, cf_tensor *const *operands, int count,
                           cf_dtype *dtype) {
    const cf_tensor *first = operands[0];
    *dtype = first->dtype;
    for (int i = 1; i < count; i++) {
        const cf_tensor *other = operands[i];
        if (!other) continue;
        if (other->device != first->device)
            return cf_fail(CF_ERR_DEVICE,
                           "%s: the operands are on different devices; use cf_to_device", name);
        if (other->dtype != first->dtype && first->device && first->device->strict_dtypes)
            return cf_fail(CF_ERR_DTYPE, "%s: %s and %s differ, and the device's dtypes are strict",
                           name, cf_describe(first).text, cf_describe(other).text);
        if (cf_promote(*dtype, other->dtype, dtype) != CF_OK)
            return cf_fail(CF_ERR_DTYPE, "%s: %s", name, cf_last_error());
    }
    if (cf_is_float(*dtype) || cf_is_int(*dtype)) return CF_OK;
    return cf_fail(CF_ERR_DTYPE, "%s: needs numbers, not %s", name, cf_dtype_name(*dtype));
}

cf_dtype cf_accumulator(cf_dtype dtype) {
    bool wide = cf_dtypes[dtype].size == 8;
    if (cf_is_float(dtype)) return wide ? CF_F64 : CF_F32;
    return wide ? CF_I64 : CF_I32;
}

/* A cast to the same dtype would be counted among the model's own. */
cf_tensor *cf_in_dtype(cf_tensor *x, cf_dtype dtype) {
    return x->dtype == dtype ? x : cf_cast(x, dtype);
}

cf_tensor *cf_accumulable(cf_tensor *x, cf_dtype dtype) {
    return cf_in_dtype(cf_in_dtype(x, dtype), cf_accumulator(dtype));
}

cf_tensor *cf_record_product(cf_tensor *a, cf_tensor *b, int64_t batch, int64_t k, cf_dims shape) {
    cf_tensor *in[] = {a, b}, *failed = cf_unusable("matmul", in, 2);
    if (failed) return failed;
    if (a->size == 0 || b->size == 0) return cf_zeros(a->device, a->dtype, shape);
    int64_t attrs[] = {batch, a->size / batch / k, b->size / batch / k, k};
    return cf_record(&(cf_recipe){.op = CF_OP_MATMUL,
                                  .dtype = a->dtype,
                                  .shape = shape,
                                  .attrs = cf_dims_of(attrs, 4),
                                  .in = in,
                                  .input_count = 2});
}
