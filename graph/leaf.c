/* The tensors that a graph starts from. */
#include "castfuse/function.h"
#include "core/error.h"
#include "graph/tensor.h"

#include <string.h>

cf_tensor *cf_from_buffer(cf_device *device, cf_dtype dtype, cf_dims shape, cf_buffer *buffer) {
    cf_recipe recipe = {.op = CF_OP_DATA, .dtype = dtype, .shape = shape, .device = device};
    cf_tensor *tensor = buffer ? cf_node_new(&recipe) : NULL;
    if (!tensor) {
        cf_tensor *error = cf_poison_last(); /* First, since a release callback may call us. */
        cf_buffer_release(buffer);
        return error;
    }
    atomic_init(&tensor->buffer, buffer);
    return cf_scope_adopt(tensor);
}

static cf_status check_source(const char *name, const cf_device *device, cf_dtype dtype,
                              cf_dims shape, const void *data, size_t *bytes) {
    int64_t size;
    if (!device) return cf_fail(CF_ERR_ARGUMENT, "%s: the device is NULL", name);
    CF_TRY(cf_check_shape(name, dtype, shape, &size));
    if (!data && size) return cf_fail(CF_ERR_ARGUMENT, "%s: the data is NULL", name);
    *bytes = (size_t)size * cf_dtypes[dtype].size;
    return CF_OK;
}

static cf_buffer *copy_bytes(cf_device *device, const void *data, size_t bytes) {
    cf_buffer *buffer = cf_buffer_new(device, bytes);
    if (buffer && bytes) memcpy(buffer->data, data, bytes);
    return buffer;
}

static cf_string string_at(const char *strings, size_t index) {
    cf_string string;
    memcpy(&string, strings + index * sizeof string, sizeof string);
    return string;
}

/* The text follows the elements in the same buffer, each piece with a terminator for courtesy. */
static cf_buffer *copy_strings(cf_device *device, const char *strings, size_t count) {
    size_t bytes = count * (sizeof(cf_string) + 1);
    for (size_t i = 0; i < count; i++) {
        cf_string string = string_at(strings, i);
        if (!string.data && string.size) {
            cf_fail(CF_ERR_ARGUMENT, "from_data: string %zu is NULL", i);
            return NULL;
        }
        if (__builtin_add_overflow(bytes, string.size, &bytes)) bytes = SIZE_MAX;
    }
    cf_buffer *buffer = cf_buffer_new(device, bytes);
    if (!buffer) return NULL;
    cf_string *copies = buffer->data;
    char *text = (char *)(copies + count);
    for (size_t i = 0; i < count; i++) {
        cf_string string = string_at(strings, i);
        if (string.size) memcpy(text, string.data, string.size);
        copies[i] = (cf_string){text, string.size};
        text += string.size;
        *text++ = 0;
    }
    return buffer;
}

cf_tensor *cf_from_data(cf_device *device, cf_dtype dtype, cf_dims shape, const void *data) {
    size_t bytes = 0;
    if (check_source("from_data", device, dtype, shape, data, &bytes) != CF_OK)
        return cf_poison_last();
    cf_buffer *buffer = dtype == CF_STRING ? copy_strings(device, data, bytes / sizeof(cf_string))
                                           : copy_bytes(device, data, bytes);
    return cf_from_buffer(device, dtype, shape, buffer);
}

cf_tensor *cf_borrow(cf_device *device, cf_dtype dtype, cf_dims shape, const void *data,
                     unsigned flags, cf_release_fn release, void *context) {
    size_t bytes = 0;
    unsigned unknown = flags & ~(unsigned)(CF_BORROW_WEIGHT | CF_BORROW_MAPPED | CF_BORROW_DONATED);
    cf_status status = unknown ? cf_fail(CF_ERR_ARGUMENT, "borrow: there is no flag %#x", unknown)
                               : check_source("borrow", device, dtype, shape, data, &bytes);
    bool valid = status == CF_OK;
    if (valid && dtype != CF_STRING)
        return cf_from_buffer(device, dtype, shape,
                              cf_buffer_borrow(data, bytes, flags, release, context));
    cf_tensor *tensor = valid ? cf_from_data(device, dtype, shape, data) : cf_poison_last();
    if (release) release(context);
    return tensor;
}

static cf_tensor *bare_number(cf_dtype dtype, const void *value) {
    return cf_from_buffer(NULL, dtype, CF_NO_DIMS, copy_bytes(NULL, value, cf_dtypes[dtype].size));
}

cf_tensor *cf_float(double value) { return bare_number(CF_F64, &value); }
cf_tensor *cf_int(int64_t value) { return bare_number(CF_I64, &value); }
cf_tensor *cf_uint(uint64_t value) { return bare_number(CF_U64, &value); }
cf_tensor *cf_bool(bool value) { return bare_number(CF_BOOL, &value); }

cf_tensor *cf_placeholder(cf_device *device, cf_dtype dtype, cf_dims shape) {
    if (!device) return cf_poison(CF_ERR_ARGUMENT, "placeholder: the device is NULL");
    if (dtype == CF_STRING)
        return cf_poison(CF_ERR_PLACEHOLDER, "placeholder: strings cannot be a function's input");
    return cf_record(
        &(cf_recipe){.op = CF_OP_PLACEHOLDER, .dtype = dtype, .shape = shape, .device = device});
}

cf_tensor *cf_to_device(cf_tensor *tensor, cf_device *device) {
    cf_tensor *failed = cf_unusable("to_device", &tensor, 1);
    if (failed) return failed;
    if (!device) return cf_poison(CF_ERR_ARGUMENT, "to_device: the device is NULL");
    if (tensor->device == device) return cf_result(tensor);
    if (tensor->symbolic)
        return cf_poison(CF_ERR_DEVICE, "to_device: a function runs on one device, so what depends "
                                        "on a placeholder cannot move");
    cf_buffer *buffer = cf_tensor_buffer(tensor);
    if (buffer && !tensor->computed) /* A leaf would forget that, and a bitcast would differ. */
        return cf_from_buffer(device, tensor->dtype, tensor->shape, cf_buffer_retain(buffer));
    return cf_record(&(cf_recipe){.op = CF_OP_TRANSFER,
                                  .dtype = tensor->dtype,
                                  .shape = tensor->shape,
                                  .in = &tensor,
                                  .input_count = 1,
                                  .device = device});
}
