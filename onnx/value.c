#include "onnx/value.h"

#include "core/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

cf_onnx_value *cf_value_of_tensor(cf_arena *arena, cf_tensor *tensor) {
    cf_onnx_value *value = CF_NEW(arena, cf_onnx_value, 1);
    if (!value) return NULL;
    value->tensor = tensor;
    value->shape = cf_tensor_shape(tensor);
    value->size = cf_tensor_size(tensor);
    value->home = arena;
    value->dtype = cf_tensor_dtype(tensor);
    value->kind = cf_tensor_is_sequence(tensor) ? CF_VALUE_SEQUENCE : CF_VALUE_TENSOR;
    return value;
}

cf_onnx_value *cf_value_with_host(cf_arena *arena, cf_tensor *tensor) {
    cf_onnx_value *value = cf_value_of_tensor(arena, tensor);
    if (!value || value->kind != CF_VALUE_TENSOR || value->size > CF_HOST_MOST ||
        value->dtype == CF_STRING || !cf_tensor_is_evaluated(tensor))
        return value;
    const void *elements;
    int64_t *words = CF_NEW(arena, int64_t, value->size);
    if (!words || cf_data(tensor, &elements) != CF_OK) return NULL;
    cf_load_words(value->dtype, elements, value->size, words);
    if (cf_words_are_exact(value->dtype, words, value->size)) value->host = words;
    return value;
}

cf_onnx_value *cf_value_of_host(cf_arena *arena, cf_dtype dtype, cf_dims shape,
                                const int64_t *words) {
    cf_onnx_value *value =
        cf_arena_alloc(arena, 1, sizeof *value + (size_t)shape.count * sizeof(int64_t));
    if (!value) return NULL;
    int64_t *extents = (int64_t *)(value + 1);
    for (int axis = 0; axis < shape.count; axis++)
        extents[axis] = shape.at[axis];
    value->host = words;
    value->shape = cf_dims_of(extents, shape.count);
    value->size = cf_extent_of(shape, 0, shape.count);
    value->home = arena;
    value->dtype = dtype;
    return value;
}

cf_onnx_value *cf_value_copy(cf_arena *arena, const cf_onnx_value *value) {
    const int64_t *words = NULL;
    if (value->host &&
        !(words = cf_arena_copy(arena, value->host, (size_t)value->size, sizeof *words)))
        return NULL;
    cf_onnx_value *copy = cf_value_of_host(arena, value->dtype, value->shape, words);
    if (!copy) return NULL;
    copy->tensor = value->tensor;
    copy->sources = value->sources;
    copy->settled_items = value->settled_items;
    copy->kind = value->kind;
    return copy;
}

static cf_number number_of_word(int64_t word, cf_dtype dtype) {
    return cf_is_float(dtype) ? cf_number_of_float(cf_real_of_word(word)) : cf_number_of_int(word);
}

cf_tensor *cf_tensor_of_host(cf_device *device, const cf_onnx_value *value) {
    if (value->dtype == CF_I64 || value->dtype == CF_F64)
        return cf_from_data(device, value->dtype, value->shape, value->host);
    char elements[CF_HOST_MOST * sizeof(int64_t)];
    size_t width = cf_dtype_size(value->dtype);
    for (int64_t i = 0; i < value->size; i++)
        cf_number_store(number_of_word(value->host[i], value->dtype), value->dtype, CF_CAST_DEFAULT,
                        elements + (size_t)i * width);
    return cf_from_data(device, value->dtype, value->shape, elements);
}

void cf_load_words(cf_dtype dtype, const void *elements, int64_t count, int64_t *words) {
    size_t width = cf_dtype_size(dtype);
    for (int64_t i = 0; i < count; i++) {
        cf_number number = cf_number_load(dtype, (const char *)elements + (size_t)i * width);
        words[i] = number.is_float ? cf_word_of_real(number.real) : (int64_t)cf_number_int(number);
    }
}

bool cf_words_are_exact(cf_dtype dtype, const int64_t *words, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (cf_is_float(dtype) ? isnan(cf_real_of_word(words[i])) : dtype == CF_U64 && words[i] < 0)
            return false;
    return true;
}

int64_t cf_cast_word(int64_t word, cf_dtype from, cf_dtype to) {
    if (to == CF_I64 && !cf_is_float(from)) return word;
    char element[sizeof word];
    cf_number_store(number_of_word(word, from), to, CF_CAST_DEFAULT, element);
    cf_load_words(to, element, 1, &word);
    return word;
}

cf_dims_text cf_show_dims(cf_dims dims) {
    cf_dims_text shown = {"["};
    enum { ROOM_FOR_ONE = sizeof ",-9223372036854775808,...]" };
    size_t length = 1;
    int i = 0;
    for (; i < dims.count && length + ROOM_FOR_ONE < sizeof shown.text; i++)
        length += (size_t)snprintf(shown.text + length, ROOM_FOR_ONE, "%s%" PRId64, i ? "," : "",
                                   dims.at[i]);
    snprintf(shown.text + length, sizeof shown.text - length, "%s]", i < dims.count ? ",..." : "");
    return shown;
}
