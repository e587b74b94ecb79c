/* Reading and writing a lone TensorProto, the content of a .pb file. */
#include "castfuse/session.h"
#include "core/error.h"
#include "core/memory.h"
#include "onnx/schema.h"
#include "onnx/tensor_proto.h"

typedef struct {
    cf_tensor_reader reader;
    cf_bytes proto;
    cf_tensor *tensor;
} tensor_decoding;

static void decode(void *context) {
    tensor_decoding *job = context;
    job->tensor = cf_read_tensor(&job->reader, job->proto);
}

cf_status cf_onnx_decode_tensor(cf_device *device, const void *bytes, size_t size,
                                cf_tensor **tensor) {
    if (tensor) *tensor = NULL;
    if (!device || (!bytes && size) || !tensor)
        return cf_fail(CF_ERR_ARGUMENT, "onnx_decode_tensor: an argument is NULL");
    cf_parser parser = {0};
    tensor_decoding job = {.reader = {.parser = &parser, .device = device}, .proto = {bytes, size}};
    cf_scope *scope = cf_scope_open();
    cf_status status = cf_parse(&parser, decode, &job);
    if (status != CF_OK) {
        cf_scope_close(scope);
        const char *format = status == CF_ERR_FORMAT ? cf_guess_format(job.proto) : NULL;
        return cf_fail(status, "not a usable ONNX tensor: %s%s", format ? "it is " : "",
                       format ? format : cf_last_error());
    }
    cf_tensor *result = cf_scope_return(scope, job.tensor);
    CF_TRY(cf_tensor_status(result));
    *tensor = result;
    return CF_OK;
}

/* With no `bytes`, it only measures. */
typedef struct {
    uint8_t *bytes;
    size_t size;
} writer;

static void put_bytes(writer *out, const void *bytes, size_t size) {
    if (out->bytes && size) memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

static void put_byte(writer *out, uint8_t byte) { put_bytes(out, &byte, 1); }

static void put_varint(writer *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        put_byte(out, (uint8_t)(number | 0x80));
    put_byte(out, (uint8_t)number);
}

/* `number` is a varint's value, or a delimited field's size. */
static void put_field(writer *out, unsigned field, cf_wire_type type, uint64_t number) {
    put_varint(out, field << 3 | type);
    put_varint(out, number);
}

static void put_text(writer *out, unsigned field, const void *bytes, size_t size) {
    put_field(out, field, CF_DELIMITED, size);
    put_bytes(out, bytes, size);
}

static void put_packed(writer *out, const uint8_t *elements, size_t count, size_t share) {
    unsigned bits = 8 / share;
    put_field(out, TENSOR_RAW, CF_DELIMITED, (count + share - 1) / share);
    for (size_t first = 0; first < count; first += share) {
        unsigned byte = 0;
        for (size_t i = 0; i < share && first + i < count; i++)
            byte |= (elements[first + i] & ((1u << bits) - 1)) << (i * bits);
        put_byte(out, (uint8_t)byte);
    }
}

static void put_tensor(writer *out, const cf_tensor *tensor, const void *data, const char *name) {
    cf_dtype dtype = cf_tensor_dtype(tensor);
    cf_dims shape = cf_tensor_shape(tensor);
    size_t count = (size_t)cf_tensor_size(tensor), share = (size_t)cf_onnx_per_byte(dtype);
    for (int axis = 0; axis < shape.count; axis++)
        put_field(out, TENSOR_DIMS, CF_VARINT, (uint64_t)shape.at[axis]);
    put_field(out, TENSOR_DATA_TYPE, CF_VARINT, (uint64_t)cf_onnx_type_of_dtype(dtype)->code);
    if (name) put_text(out, TENSOR_NAME, name, strlen(name));
    if (dtype == CF_STRING) {
        const cf_string *strings = data;
        for (size_t i = 0; i < count; i++)
            put_text(out, TENSOR_STRINGS, strings[i].data, strings[i].size);
    } else if (share > 1) {
        put_packed(out, data, count, share);
    } else {
        put_text(out, TENSOR_RAW, data, cf_tensor_bytes(tensor));
    }
}

cf_status cf_onnx_encode_tensor(cf_tensor *tensor, const char *name, void **bytes, size_t *size) {
    if (!bytes || !size) return cf_fail(CF_ERR_ARGUMENT, "onnx_encode_tensor: an argument is NULL");
    *bytes = NULL;
    *size = 0;
    const void *data;
    CF_TRY(cf_data(tensor, &data));
    writer measure = {0};
    put_tensor(&measure, tensor, data, name);
    writer out = {.bytes = cf_malloc(measure.size)};
    if (!out.bytes) return CF_ERR_MEMORY;
    put_tensor(&out, tensor, data, name);
    *bytes = out.bytes;
    *size = out.size;
    return CF_OK;
}
