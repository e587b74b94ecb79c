/* Ops that make a value from attributes, or from a shape. */
#include "onnx/ops/fold.h"

#include <math.h>

static cf_tensor *constant_numbers(cf_import *node, const cf_onnx_attribute *attribute,
                                   cf_dims shape) {
    bool is_float = attribute->type == 'f' || attribute->type == 'F';
    cf_dtype dtype = is_float ? CF_F32 : CF_I64;
    /* An attribute holds its floats as doubles, which is how the host holds them too. */
    const void *items = is_float ? (const void *)attribute->floats : attribute->ints;
    if (cf_fits_host(shape) && cf_words_are_exact(dtype, items, attribute->count))
        return cf_give(node, cf_host_value(node, dtype, shape, items));
    if (!is_float) return cf_from_data(cf_import_device(node), dtype, shape, items);
    float *floats = cf_scratch(node, (size_t)attribute->count, sizeof *floats);
    if (!floats) return NULL;
    for (int i = 0; i < attribute->count; i++)
        floats[i] = (float)attribute->floats[i];
    return cf_from_data(cf_import_device(node), dtype, shape, floats);
}

static cf_tensor *import_constant(cf_import *node) {
    if (node->node->attribute_count != 1)
        return cf_refuse(node, CF_ERR_FORMAT, "it needs exactly one attribute, its value");
    const cf_onnx_attribute *attribute = node->node->attributes;
    int64_t count = attribute->count;
    cf_dims shape = cf_dims_of(&count, strchr("FIS", attribute->type) != NULL);
    switch (attribute->type) {
    case 't':
    case 'x': return cf_give(node, attribute->tensor);
    case 's':
    case 'S': return cf_from_data(cf_import_device(node), CF_STRING, shape, attribute->strings);
    default: return constant_numbers(node, attribute, shape);
    }
}

static cf_tensor *give_expanded(cf_import *node, cf_onnx_value *x, cf_dims shape) {
    if (!x || cf_import_failed(node)) return NULL;
    if (cf_same_dims(x->shape, shape)) return cf_give(node, x);
    cf_onnx_value *result = cf_fold_expand(node, x, shape);
    if (result) return cf_give(node, result);
    result = cf_tensor_value(node, cf_expand(cf_value_tensor(node, x), shape));
    if (result) result->stays_lazy = true;
    return cf_give(node, result);
}

static cf_tensor *import_constant_of_shape(cf_import *node) {
    const cf_onnx_attribute *attribute = cf_find_attr(node, "value");
    if (attribute && attribute->tensor->size != 1)
        return cf_refuse(node, CF_ERR_SHAPE, "its value must have one element, not the shape %s",
                         cf_show_dims(attribute->tensor->shape).text);
    cf_dims shape = cf_input_ints(node, 0);
    node->sources = 0;
    return give_expanded(node,
                         attribute ? cf_reshaped(node, attribute->tensor, CF_NO_DIMS)
                                   : cf_host_scalar(node, CF_F32, cf_word_of_real(0)),
                         shape);
}

/* Unlike cf_expand, it broadcasts both ways. */
static cf_tensor *import_expand(cf_import *node) {
    cf_onnx_value *x = cf_input_value(node, 0);
    cf_dims wanted = cf_input_ints(node, 1);
    dim_list shape = {0};
    append_all(&shape, x->shape);
    if (wanted.count > CF_MAX_RANK)
        return cf_refuse(node, CF_ERR_LIMIT, "rank %d passes the limit of %d", wanted.count,
                         CF_MAX_RANK);
    if (!cf_broadcast_with(&shape, wanted))
        return cf_refuse(node, CF_ERR_SHAPE, "cannot broadcast %s with %s",
                         cf_show_dims(x->shape).text, cf_show_dims(wanted).text);
    return give_expanded(node, x, as_dims(&shape));
}

static int64_t clamped_axis(int64_t axis, int rank) {
    return cf_max64(0, cf_min64(axis < 0 ? axis + rank : axis, rank));
}

static cf_tensor *import_shape(cf_import *node) {
    cf_dims shape = cf_input_shape(node, 0);
    int64_t start = clamped_axis(cf_attr_int(node, "start", 0), shape.count);
    int64_t end = clamped_axis(cf_attr_int(node, "end", shape.count), shape.count);
    int64_t count = cf_max64(end - start, 0),
            *words = cf_scratch(node, (size_t)count, sizeof *words);
    for (int64_t i = 0; words && i < count; i++)
        words[i] = shape.at[start + i];
    return cf_give(node, cf_host_value(node, CF_I64, CF_DIMS(count), words));
}

static cf_tensor *import_size(cf_import *node) {
    return cf_give(node, cf_host_scalar(node, CF_I64, cf_input_value(node, 0)->size));
}

static cf_tensor *integer_range(cf_import *node, cf_dtype dtype) {
    int64_t start = cf_input_int(node, 0, 0), limit = cf_input_int(node, 1, 0);
    int64_t step = cf_input_int(node, 2, 1);
    if (step == 0) return cf_refuse(node, CF_ERR_VALUE, "its step is 0");
    __int128 span = (__int128)limit - start, count = (span + step + (step < 0 ? 1 : -1)) / step;
    if (count > CF_HOST_MOST) {
        cf_device *device = cf_import_device(node);
        return cf_arange(device, dtype, cf_int(start), cf_int(limit), cf_int(step));
    }
    int64_t length = count < 0 ? 0 : (int64_t)count;
    int64_t *words = cf_scratch(node, (size_t)length, sizeof *words);
    for (int64_t i = 0; words && i < length; i++)
        words[i] = i ? words[i - 1] + step : start;
    return cf_give(node, cf_host_value(node, dtype, CF_DIMS(length), words));
}

/* The length is found in the range's own dtype: from 0 to 0.3f by 0.1f there are 3 steps, and in
 * double precision a little more. */
static cf_tensor *float_range(cf_import *node, cf_dtype dtype) {
    double start = cf_input_real(node, 0, 0), limit = cf_input_real(node, 1, 0);
    double step = cf_input_real(node, 2, 1);
    bool wide =
        dtype == CF_F64 || (dtype != CF_F32 && cf_attr_dtype(node, "stash_type", CF_F32) == CF_F64);
    double count = ceil(wide ? (limit - start) / step : (float)(limit - start) / (float)step);
    if (step == 0 || !(count < 0x1p62))
        return cf_refuse(node, CF_ERR_VALUE, "from %g to %g by %g has no end", start, limit, step);
    cf_tensor *steps =
        cf_iota(cf_import_device(node), wide ? CF_F64 : CF_F32, count > 0 ? (int64_t)count : 0);
    return converted(cf_add(scaled(steps, step), cf_float(start)), dtype);
}

static cf_tensor *import_range(cf_import *node) {
    cf_dtype dtype = cf_input_dtype(node, 0);
    if (!cf_expect_one_dtype(node, 0, 3)) return NULL;
    if (dtype == CF_BOOL) return cf_refuse(node, CF_ERR_DTYPE, "it takes numbers, not bools");
    return cf_dtype_is_float(dtype) ? float_range(node, dtype) : integer_range(node, dtype);
}

#define NUMBERS "value_float:f value_floats:F value_int:i value_ints:I "
#define ANY_VALUE NUMBERS "value:t sparse_value:x value_string:s value_strings:S"

const cf_importer cf_generator_importers[] = {
    {"Constant", 1, {0, 0}, 1, "value:t!", import_constant, 0},
    {"Constant", 11, {0, 0}, 1, "value:t sparse_value:x", import_constant, 0},
    {"Constant", 12, {0, 0}, 1, ANY_VALUE, import_constant, 0},
    {"ConstantOfShape", 9, {1, 1}, 1, "value:t", import_constant_of_shape, 0},
    {"Expand", 8, {2, 2}, 1, "", import_expand, 0},
    {"Shape", 1, {1, 1}, 1, "start:i=0", import_shape, 0},
    {"Shape", 15, {1, 1}, 1, "start:i end:i", import_shape, 0},
    {"Size", 1, {1, 1}, 1, "", import_size, 0},
    {"Range", 11, {3, 3}, 1, "stash_type:i", import_range, 0},
    {"com.microsoft.Range", 1, {2, 3}, 1, "", import_range, 0},
    {0},
};
