#include "ops/host.h"

#include "core/cancel.h"

#include <string.h>

/* Asking runs the caller's code, which in Python waits for the interpreter's lock. */
enum { NANOSECONDS_BETWEEN_QUESTIONS = 20000000 };

cf_tensor *cf_table(cf_device *device, cf_dtype dtype, cf_dims shape, void *elements) {
    void *data = NULL;
    int64_t size = 0;
    cf_buffer *buffer = NULL;
    if (cf_check_shape("a table", dtype, shape, &size) == CF_OK)
        buffer = cf_buffer_new(device, (size_t)size * cf_dtypes[dtype].size);
    cf_tensor *table = buffer ? cf_from_buffer(device, dtype, shape, buffer) : cf_poison_last();
    if (buffer && table->status == CF_OK) data = memset(buffer->data, 0, cf_tensor_bytes(table));
    memcpy(elements, &data, sizeof data);
    return table;
}

void *cf_scope_memory(cf_device *device, int64_t count, size_t size) {
    void *memory;
    cf_tensor *table = cf_table(device, CF_U8, CF_DIMS(count, (int64_t)size), &memory);
    return cf_tensor_status(table) == CF_OK ? memory : NULL;
}

cf_status cf_read_doubles(cf_tensor *x, const cf_unaligned_double **elements) {
    const void *data = NULL;
    cf_status status = cf_data(cf_as(x, CF_F64), &data);
    *elements = data;
    return status;
}

cf_status cf_spend(int64_t *spent, int64_t nanoseconds) {
    *spent += nanoseconds;
    if (*spent < NANOSECONDS_BETWEEN_QUESTIONS) return CF_OK;
    *spent = 0;
    return cf_check_cancelled();
}
