/* GGUF, versions 2 and 3: a header, the metadata, a description of each tensor, and their data. */
#include "core/error.h"
#include "core/integers.h"
#include "core/memory.h"
#include "weights/weights.h"

#include <inttypes.h>
#include <string.h>

enum { DEFAULT_ALIGNMENT = 32 };

/* Indexed by GGML's number. A name with no size is a type that castfuse lacks. */
#define PLAIN(name, dtype, bytes)                                                                  \
    { name, dtype, 1, bytes }
#define BLOCKS(name, length, bytes)                                                                \
    { name, CF_U8, length, bytes }
#define LACKING(name)                                                                              \
    { name, CF_U8, 0, 0 }
// clang-format off
static const cf_stored_type tensor_types[] = {
    [0] = PLAIN("f32", CF_F32, 4),     [1] = PLAIN("f16", CF_F16, 2),
    [2] = BLOCKS("q4_0", 32, 18),      [3] = BLOCKS("q4_1", 32, 20),
    [6] = BLOCKS("q5_0", 32, 22),      [7] = BLOCKS("q5_1", 32, 24),
    [8] = BLOCKS("q8_0", 32, 34),      [9] = BLOCKS("q8_1", 32, 36),
    [10] = BLOCKS("q2_k", 256, 84),    [11] = BLOCKS("q3_k", 256, 110),
    [12] = BLOCKS("q4_k", 256, 144),   [13] = BLOCKS("q5_k", 256, 176),
    [14] = BLOCKS("q6_k", 256, 210),   [15] = BLOCKS("q8_k", 256, 292),
    [16] = LACKING("iq2_xxs"),         [17] = LACKING("iq2_xs"),
    [18] = LACKING("iq3_xxs"),         [19] = LACKING("iq1_s"),
    [20] = BLOCKS("iq4_nl", 32, 18),   [21] = LACKING("iq3_s"),
    [22] = LACKING("iq2_s"),           [23] = BLOCKS("iq4_xs", 256, 136),
    [24] = PLAIN("i8", CF_I8, 1),      [25] = PLAIN("i16", CF_I16, 2),
    [26] = PLAIN("i32", CF_I32, 4),    [27] = PLAIN("i64", CF_I64, 8),
    [28] = PLAIN("f64", CF_F64, 8),    [29] = LACKING("iq1_m"),
    [30] = PLAIN("bf16", CF_BF16, 2),  [34] = BLOCKS("tq1_0", 256, 54),
    [35] = BLOCKS("tq2_0", 256, 66),   [39] = BLOCKS("mxfp4", 32, 17),
    [40] = BLOCKS("nvfp4", 64, 36),    [41] = BLOCKS("q1_0", 128, 18),
    [42] = BLOCKS("q2_0", 64, 18),
};
// clang-format on

/* Indexed by GGUF's number. That of a list is no dtype. */
enum { LIST = 9 };
static const cf_dtype value_types[] = {CF_U8,   CF_I8,     CF_U16,  CF_I16, CF_U32, CF_I32, CF_F32,
                                       CF_BOOL, CF_STRING, CF_BOOL, CF_U64, CF_I64, CF_F64};

typedef struct {
    cf_weights *weights;
    size_t at;
    uint32_t alignment;
} reader;

/* Fails unless `count` items of at least `size` bytes can follow. */
static cf_status check_room(const reader *in, uint64_t count, size_t size) {
    if (count > (in->weights->source->bytes.size - in->at) / size)
        return cf_fail(CF_ERR_FORMAT, "its header runs past the end, from byte %zu", in->at);
    if (count * size > CF_WEIGHTS_MOST_HEADER_BYTES - in->at)
        return cf_fail(CF_ERR_LIMIT, "its header has over %d bytes", CF_WEIGHTS_MOST_HEADER_BYTES);
    return CF_OK;
}

static cf_status take(reader *in, uint64_t count, size_t size, cf_bytes *bytes) {
    CF_TRY(check_room(in, count, size));
    *bytes = (cf_bytes){in->weights->source->bytes.at + in->at, count * size};
    CF_TRY(cf_source_fetch(in->weights->source, in->at, bytes->size));
    in->at += bytes->size;
    return CF_OK;
}

static cf_status take_number(reader *in, size_t size, uint64_t *number) {
    cf_bytes bytes;
    *number = 0;
    CF_TRY(take(in, 1, size, &bytes));
    memcpy(number, bytes.at, size);
    return CF_OK;
}

static cf_status take_string(reader *in, cf_bytes *string) {
    uint64_t size;
    CF_TRY(take_number(in, 8, &size));
    return take(in, size, 1, string);
}

/* Metadata */

static cf_status take_strings(reader *in, uint64_t count, cf_dims shape, cf_tensor **value) {
    CF_TRY(check_room(in, count, 8));
    cf_string *strings = cf_calloc(count + 1, sizeof *strings);
    cf_status status = strings ? CF_OK : CF_ERR_MEMORY;
    for (size_t i = 0; status == CF_OK && i < count; i++) {
        cf_bytes string = {0};
        status = take_string(in, &string);
        strings[i] = (cf_string){(const char *)string.at, string.size};
    }
    if (status == CF_OK && value)
        *value = cf_from_data(in->weights->device, CF_STRING, shape, strings);
    cf_free(strings);
    return status;
}

static cf_status take_list(reader *in, int depth, cf_tensor **value);

/* With no `value`, they are passed over. So are lists, which leave it as it is. */
static cf_status take_items(reader *in, uint64_t type, uint64_t count, int depth,
                            cf_tensor **value) {
    if (type >= CF_COUNT(value_types))
        return cf_fail(CF_ERR_FORMAT, "there is no type of value %" PRIu64, type);
    if (type == LIST) {
        for (uint64_t i = 0; i < count; i++)
            CF_TRY(take_list(in, depth + 1, depth ? NULL : value));
        return CF_OK;
    }
    cf_dims shape = cf_dims_of((const int64_t[]){(int64_t)count}, depth > 0);
    if (value_types[type] == CF_STRING) return take_strings(in, count, shape, value);
    cf_bytes data;
    CF_TRY(take(in, count, cf_dtype_size(value_types[type]), &data));
    if (value) *value = cf_from_data(in->weights->device, value_types[type], shape, data.at);
    return CF_OK;
}

static cf_status take_list(reader *in, int depth, cf_tensor **value) {
    if (depth > CF_WEIGHTS_MOST_DEPTH)
        return cf_fail(CF_ERR_LIMIT, "its lists are over %d deep", CF_WEIGHTS_MOST_DEPTH);
    uint64_t type, count;
    CF_TRY(take_number(in, 4, &type));
    CF_TRY(take_number(in, 8, &count));
    return take_items(in, type, count, depth, value);
}

static cf_status set_alignment(reader *in, cf_tensor *value) {
    if (cf_tensor_dtype(value) != CF_U32 ||
        cf_read(value, &in->alignment, sizeof in->alignment) != CF_OK ||
        __builtin_popcount(in->alignment) != 1)
        return cf_fail(CF_ERR_FORMAT, "general.alignment must be a u32 and a power of two");
    return CF_OK;
}

static cf_status take_metadata(reader *in) {
    cf_bytes key;
    uint64_t type;
    cf_tensor *value = NULL;
    CF_TRY(take_string(in, &key));
    CF_TRY(take_number(in, 4, &type));
    cf_status status = take_items(in, type, 1, 0, &value);
    if (status != CF_OK) return cf_fail(status, "key '%.*s': %s", CF_SHOWN(key), cf_last_error());
    CF_TRY(cf_weights_add_metadata(in->weights, key, value));
    return cf_bytes_are(key, "general.alignment") ? set_alignment(in, value) : CF_OK;
}

/* Tensors */

typedef struct {
    cf_bytes name;
    uint64_t rank, type, offset;
    int64_t extents[CF_MAX_RANK];
} description;

static cf_status take_description(reader *in, description *tensor) {
    CF_TRY(take_string(in, &tensor->name));
    CF_TRY(take_number(in, 4, &tensor->rank));
    if (tensor->rank > CF_MAX_RANK)
        return cf_fail(CF_ERR_LIMIT, "tensor '%.*s' has over %d axes", CF_SHOWN(tensor->name),
                       CF_MAX_RANK);
    for (uint64_t axis = tensor->rank; axis-- > 0;)
        CF_TRY(take_number(in, 8, (uint64_t *)&tensor->extents[axis]));
    CF_TRY(take_number(in, 4, &tensor->type));
    CF_TRY(take_number(in, 8, &tensor->offset));
    if (tensor->type >= CF_COUNT(tensor_types) || !tensor_types[tensor->type].name)
        return cf_fail(CF_ERR_UNSUPPORTED, "tensor '%.*s' has the unknown type %" PRIu64,
                       CF_SHOWN(tensor->name), tensor->type);
    if (!tensor_types[tensor->type].bytes)
        return cf_fail(CF_ERR_UNSUPPORTED,
                       "tensor '%.*s' has the type %s, which is not implemented",
                       CF_SHOWN(tensor->name), tensor_types[tensor->type].name);
    return CF_OK;
}

/* Offsets count from the end of the descriptions, so those are read twice. */
static cf_status take_tensors(reader *in, uint64_t count) {
    reader ahead = *in;
    description tensor;
    for (uint64_t i = 0; i < count; i++)
        CF_TRY(take_description(&ahead, &tensor));
    uint64_t start = (uint64_t)cf_round_up((int64_t)ahead.at, in->alignment), offset, bytes;
    for (uint64_t i = 0; i < count; i++) {
        CF_TRY(take_description(in, &tensor));
        if (__builtin_add_overflow(start, tensor.offset, &offset)) offset = UINT64_MAX;
        CF_TRY(cf_weights_add_tensor(in->weights, tensor.name, tensor_types[tensor.type],
                                     cf_dims_of(tensor.extents, (int)tensor.rank), offset, &bytes));
    }
    return CF_OK;
}

bool cf_is_gguf(cf_bytes file) { return file.size >= 4 && memcmp(file.at, "GGUF", 4) == 0; }

cf_status cf_read_gguf(cf_weights *weights) {
    reader in = {weights, 4, DEFAULT_ALIGNMENT};
    uint64_t version, tensors, keys;
    CF_TRY(take_number(&in, 4, &version));
    if (version && version % (1 << 24) == 0)
        return cf_fail(CF_ERR_UNSUPPORTED, "big-endian GGUF is not implemented");
    if (version != 2 && version != 3)
        return cf_fail(CF_ERR_UNSUPPORTED, "it has version %" PRIu64 " of GGUF, not 2 or 3",
                       version);
    CF_TRY(take_number(&in, 8, &tensors));
    CF_TRY(take_number(&in, 8, &keys));
    if (tensors > CF_WEIGHTS_MOST_ENTRIES || keys > CF_WEIGHTS_MOST_ENTRIES)
        return cf_fail(CF_ERR_LIMIT, "it has over %d tensors or keys", CF_WEIGHTS_MOST_ENTRIES);
    for (uint64_t i = 0; i < keys; i++)
        CF_TRY(take_metadata(&in));
    return take_tensors(&in, tensors);
}
