/* safetensors: the length of a JSON object that describes each tensor, the object, and the data. */
#include "core/error.h"
#include "core/integers.h"
#include "weights/weights.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

enum { LENGTH_BYTES = 8 };

static const struct {
    const char *name;
    cf_dtype dtype;
} dtypes[] = {
    {"BOOL", CF_BOOL},
    {"U8", CF_U8},
    {"I8", CF_I8},
    {"U16", CF_U16},
    {"I16", CF_I16},
    {"U32", CF_U32},
    {"I32", CF_I32},
    {"U64", CF_U64},
    {"I64", CF_I64},
    {"F16", CF_F16},
    {"BF16", CF_BF16},
    {"F32", CF_F32},
    {"F64", CF_F64},
    {"F8_E4M3", CF_F8E4M3FN},
    {"F8_E5M2", CF_F8E5M2},
    {"F8_E4M3FNUZ", CF_F8E4M3FNUZ},
    {"F8_E5M2FNUZ", CF_F8E5M2FNUZ},
    {"F8_E8M0", CF_F8E8M0},
};

static cf_status add_metadata(cf_weights *weights, json_t *metadata) {
    if (json_is_null(metadata)) return CF_OK;
    if (!json_is_object(metadata)) return cf_fail(CF_ERR_FORMAT, "its metadata is no object");
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        if (!json_is_string(value))
            return cf_fail(CF_ERR_FORMAT, "the value of the key '%.200s' is no string", key);
        cf_string text = {json_string_value(value), json_string_length(value)};
        CF_TRY(
            cf_weights_add_metadata(weights, cf_bytes_of(key),
                                    cf_from_data(weights->device, CF_STRING, CF_NO_DIMS, &text)));
    }
    return CF_OK;
}

static cf_status read_shape(const char *name, const json_t *shape, int64_t *extents) {
    if (json_array_size(shape) > CF_MAX_RANK)
        return cf_fail(CF_ERR_LIMIT, "tensor '%.200s' has over %d axes", name, CF_MAX_RANK);
    bool valid = json_is_array(shape);
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        const json_t *extent = json_array_get(shape, axis);
        extents[axis] = json_integer_value(extent);
        valid &= json_is_integer(extent) && extents[axis] >= 0;
    }
    return valid ? CF_OK : cf_fail(CF_ERR_FORMAT, "tensor '%.200s' has no valid shape", name);
}

static cf_status add_tensor(cf_weights *weights, const char *name, json_t *tensor, uint64_t start) {
    const char *type;
    json_t *shape;
    json_int_t first, end;
    if (json_unpack(tensor, "{ss so s[II!]}", "dtype", &type, "shape", &shape, "data_offsets",
                    &first, &end) != 0 ||
        first < 0 || end < first)
        return cf_fail(CF_ERR_FORMAT, "tensor '%.200s' needs a dtype, a shape and two offsets",
                       name);
    size_t row = 0;
    while (row < CF_COUNT(dtypes) && strcmp(dtypes[row].name, type) != 0)
        row++;
    if (row == CF_COUNT(dtypes))
        return cf_fail(CF_ERR_UNSUPPORTED,
                       "tensor '%.200s' has the type %.40s, which is not implemented", name, type);
    int64_t extents[CF_MAX_RANK];
    uint64_t bytes;
    CF_TRY(read_shape(name, shape, extents));
    CF_TRY(cf_weights_add_tensor(weights, cf_bytes_of(name), cf_stored_as(dtypes[row].dtype),
                                 cf_dims_of(extents, (int)json_array_size(shape)),
                                 start + (uint64_t)first, &bytes));
    if (bytes != (uint64_t)(end - first))
        return cf_fail(CF_ERR_FORMAT, "tensor '%.200s' takes %" PRIu64 " bytes, but has %lld", name,
                       bytes, end - first);
    return CF_OK;
}

static cf_status add_all(cf_weights *weights, json_t *header, uint64_t start) {
    const char *name;
    json_t *value;
    json_object_foreach(header, name, value) {
        CF_TRY(strcmp(name, "__metadata__") == 0 ? add_metadata(weights, value)
                                                 : add_tensor(weights, name, value, start));
    }
    return CF_OK;
}

/* The format has no magic number. The top bytes of the length tell it from text. */
bool cf_is_safetensors(cf_bytes file) {
    return file.size > LENGTH_BYTES && memcmp(file.at + 5, "\0\0\0{", 4) == 0;
}

cf_status cf_read_safetensors(cf_weights *weights) {
    cf_bytes file = weights->source->bytes;
    uint64_t length;
    memcpy(&length, file.at, sizeof length);
    if (length > file.size - LENGTH_BYTES)
        return cf_fail(CF_ERR_FORMAT, "its header of %" PRIu64 " bytes runs past the end", length);
    if (length > CF_WEIGHTS_MOST_JSON_BYTES)
        return cf_fail(CF_ERR_LIMIT, "its header has over %d bytes", CF_WEIGHTS_MOST_JSON_BYTES);
    CF_TRY(cf_source_fetch(weights->source, LENGTH_BYTES, length));
    json_error_t error;
    json_t *header = json_loadb((const char *)file.at + LENGTH_BYTES, length,
                                JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!header)
        return cf_fail(json_error_code(&error) == json_error_out_of_memory ? CF_ERR_MEMORY
                                                                           : CF_ERR_FORMAT,
                       "its header is not valid JSON: %s", error.text);
    cf_status status = add_all(weights, header, LENGTH_BYTES + length);
    json_decref(header);
    return status;
}
