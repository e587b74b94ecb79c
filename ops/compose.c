#include "ops/compose.h"

#include "core/numeral.h"

cf_tensor *cf_as(cf_tensor *x, cf_dtype dtype) {
    if (x->dtype == dtype) return x;
    if (dtype != CF_F16 || x->dtype == CF_STRING) return cf_cast(x, dtype);
    return cf_record(&(cf_recipe){
        .op = CF_OP_CAST, .dtype = dtype, .shape = x->shape, .in = &x, .input_count = 1});
}

cf_tensor *cf_operand_as(const char *name, cf_tensor *x, cf_common to) {
    if (x->device || x->status != CF_OK) return cf_as(x, to.dtype);
    cf_number number = cf_number_load(x->dtype, cf_tensor_buffer(x)->data);
    uint64_t element;
    if (cf_number_store(number, to.dtype, CF_CAST_CHECKED, &element))
        return cf_from_data(to.device, to.dtype, CF_NO_DIMS, &element);
    return cf_poison(CF_ERR_VALUE, "%s: the number %s does not fit %s", name,
                     cf_numeral_of(number, x->dtype).text, cf_dtypes[to.dtype].name);
}

cf_tensor *cf_fill_as(const char *name, cf_tensor *value, cf_common to) {
    cf_tensor *failed = cf_unusable(name, &value, 1);
    if (failed) return failed;
    if ((value->dtype == CF_STRING) != (to.dtype == CF_STRING))
        return cf_poison(CF_ERR_DTYPE, "%s: cannot fill a tensor of %s with %s", name,
                         cf_dtypes[to.dtype].name, cf_describe(value).text);
    if (!value->device) return cf_operand_as(name, value, to);
    if (value->device != to.device)
        return cf_poison(CF_ERR_DEVICE, "%s: the value %s is on another device; use cf_to_device",
                         name, cf_describe(value).text);
    return value->dtype == to.dtype ? value : cf_cast_with(value, to.dtype, CF_CAST_CHECKED);
}

cf_tensor *cf_filler(const char *name, cf_tensor *value, cf_common to) {
    static const cf_string zero_bits;
    if (!value) return cf_from_data(to.device, to.dtype, CF_NO_DIMS, &zero_bits);
    cf_tensor *converted = cf_fill_as(name, value, to);
    if (converted->status == CF_OK && converted->size != 1)
        return cf_poison(CF_ERR_SHAPE, "%s: the value must be one element, not %s", name,
                         cf_describe(value).text);
    return cf_reshape(converted, CF_NO_DIMS);
}

cf_tensor *cf_constant(cf_common of, cf_number number) {
    uint64_t element;
    cf_number_store(number, of.dtype, CF_CAST_DEFAULT, &element);
    return cf_from_data(of.device, of.dtype, CF_NO_DIMS, &element);
}

cf_tensor *cf_number_like(cf_tensor *model, cf_number number) {
    if (model->status != CF_OK) return model;
    return cf_constant((cf_common){model->device, model->dtype}, number);
}

cf_tensor *cf_apply(cf_op op, cf_tensor *const *in) {
    int count = cf_ops[op].arity;
    cf_extents shape;
    if (cf_broadcast_operands(cf_ops[op].name, in, (size_t)count, &shape) != CF_OK)
        return cf_poison_last();
    cf_dtype dtype = cf_op_is(op, CF_COMPARES) ? CF_BOOL : in[count - 1]->dtype;
    return cf_record(&(cf_recipe){.op = op,
                                  .dtype = dtype,
                                  .shape = cf_extents_dims(&shape),
                                  .in = in,
                                  .input_count = count});
}

cf_tensor *cf_derive(cf_op op, int mode, cf_tensor *x, cf_dims shape, cf_dims attrs) {
    return cf_record(&(cf_recipe){.op = op,
                                  .dtype = x->dtype,
                                  .mode = mode,
                                  .shape = shape,
                                  .attrs = attrs,
                                  .in = &x,
                                  .input_count = 1});
}

cf_tensor *cf_positions(cf_device *device, cf_dtype dtype, cf_dims shape) {
    return cf_record(
        &(cf_recipe){.op = CF_OP_IOTA, .dtype = dtype, .shape = shape, .device = device});
}

cf_indexed cf_scope_return_indexed(cf_scope *scope, cf_tensor *values, cf_tensor *indices) {
    cf_retain(indices);
    values = cf_scope_return(scope, values);
    return (cf_indexed){values, cf_scope_adopt(indices)};
}
