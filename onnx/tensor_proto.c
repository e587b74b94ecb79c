#include "onnx/tensor_proto.h"

#include "castfuse/ops.h"
#include "core/error.h"
#include "core/memory.h"
#include "onnx/limits.h"
#include "onnx/schema.h"
#include "onnx/value.h"

#include <inttypes.h>

/* Up to this many raw bools are copied and made 0 or 1. More are cast lazily, and so not read. */
enum { MOST_COPIED_BOOLS = 4096 };

typedef struct {
    cf_dtype dtype;
    int64_t extents[CF_MAX_RANK];
    int rank;
    int64_t size;
} tensor_form;

static cf_dims shape_of(const tensor_form *tensor) {
    return cf_dims_of(tensor->extents, tensor->rank);
}

static void read_shape(cf_parser *parser, cf_bytes proto, uint32_t field, tensor_form *tensor) {
    /* The widest element must not overflow a count of bytes, even beside an extent of 0. */
    int64_t bound = sizeof(cf_string);
    uint64_t extent;
    tensor->rank = 0;
    tensor->size = 1;
    for (cf_repeated dims = cf_each(parser, proto, field);
         cf_next_number(&dims, CF_VARINT, &extent);) {
        if (tensor->rank == CF_MAX_RANK)
            cf_parse_fail(parser, CF_ERR_LIMIT, "its rank passes the limit of %d", CF_MAX_RANK);
        if ((int64_t)extent < 0)
            cf_parse_fail(parser, CF_ERR_FORMAT, "it has the extent %" PRId64, (int64_t)extent);
        if (extent && __builtin_mul_overflow(bound, (int64_t)extent, &bound))
            cf_parse_fail(parser, CF_ERR_LIMIT, "its size overflows 64 bits");
        tensor->extents[tensor->rank++] = (int64_t)extent;
        tensor->size *= (int64_t)extent;
    }
}

/* How many units a file stores: elements, or bytes where several elements share one. */
static size_t stored_count(const tensor_form *tensor) {
    size_t share = (size_t)cf_onnx_per_byte(tensor->dtype);
    return ((size_t)tensor->size + share - 1) / share;
}

static void expect_amount(cf_parser *parser, size_t found, size_t needed, const char *unit) {
    if (found != needed)
        cf_parse_fail(parser, CF_ERR_FORMAT, "its shape needs %zu %s, and it has %zu", needed, unit,
                      found);
}

static uint8_t *new_elements(cf_parser *parser, const tensor_form *tensor) {
    parser->unowned = cf_malloc_aligned((size_t)tensor->size * cf_dtype_size(tensor->dtype) + 1);
    if (!parser->unowned) cf_parse_check(parser, CF_ERR_MEMORY);
    return parser->unowned;
}

static unsigned weight_flag(const cf_tensor_reader *reader) {
    return reader->source ? CF_BORROW_WEIGHT | CF_BORROW_DONATED : 0;
}

/* Makes a tensor of what new_elements gave, which holds the units as the file stores them. */
static cf_tensor *finish_elements(cf_tensor_reader *reader, const tensor_form *tensor) {
    uint8_t *elements = reader->parser->unowned;
    int share = cf_onnx_per_byte(tensor->dtype), bits = 8 / share,
        shift = __builtin_ctz((unsigned)share);
    /* From the end, so that no byte is overwritten before it is read. */
    for (int64_t i = tensor->size - 1; share > 1 && i >= 0; i--)
        elements[i] = elements[i >> shift] >> ((i & (share - 1)) * bits) & ((1 << bits) - 1);
    for (int64_t i = 0; tensor->dtype == CF_BOOL && i < tensor->size; i++)
        elements[i] = elements[i] != 0;
    reader->parser->unowned = NULL;
    return cf_borrow(reader->device, tensor->dtype, shape_of(tensor), elements, weight_flag(reader),
                     cf_free, elements);
}

static cf_tensor *from_raw(cf_tensor_reader *reader, const tensor_form *tensor, cf_bytes raw,
                           cf_onnx_source *source) {
    bool is_bool = tensor->dtype == CF_BOOL;
    expect_amount(reader->parser, raw.size, stored_count(tensor) * cf_dtype_size(tensor->dtype),
                  "bytes");
    if (!source || cf_onnx_per_byte(tensor->dtype) > 1 ||
        (is_bool && tensor->size <= MOST_COPIED_BOOLS)) {
        memcpy(new_elements(reader->parser, tensor), raw.at, raw.size);
        return finish_elements(reader, tensor);
    }
    cf_tensor *borrowed = cf_source_lend(source, reader->device, is_bool ? CF_U8 : tensor->dtype,
                                         shape_of(tensor), raw.at);
    if (!borrowed) cf_parse_check(reader->parser, CF_ERR_MEMORY);
    return is_bool ? cf_cast(borrowed, CF_BOOL) : borrowed;
}

/* Every typed field holds bit patterns, of which an element takes the low bytes. */
static cf_tensor *from_numbers(cf_tensor_reader *reader, const tensor_form *tensor, cf_bytes proto,
                               uint32_t field) {
    cf_parser *parser = reader->parser;
    cf_wire_type type = field == TENSOR_FLOATS    ? CF_FIXED32
                        : field == TENSOR_DOUBLES ? CF_FIXED64
                                                  : CF_VARINT;
    expect_amount(parser, cf_count_values(parser, proto, field, type), stored_count(tensor),
                  "values");
    cf_bytes run = type == CF_VARINT ? (cf_bytes){0} : cf_field_packed(parser, proto, field);
    if (run.at) return from_raw(reader, tensor, run, reader->source);

    size_t width = cf_dtype_size(tensor->dtype);
    uint8_t *next = new_elements(parser, tensor);
    uint64_t number;
    for (cf_repeated values = cf_each(parser, proto, field); cf_next_number(&values, type, &number);
         next += width) {
        if (tensor->dtype == CF_BOOL) number = number != 0;
        memcpy(next, &number, width);
    }
    return finish_elements(reader, tensor);
}

static cf_tensor *from_strings(cf_tensor_reader *reader, const tensor_form *tensor,
                               cf_bytes proto) {
    cf_parser *parser = reader->parser;
    expect_amount(parser, cf_count_values(parser, proto, TENSOR_STRINGS, CF_DELIMITED),
                  (size_t)tensor->size, "strings");
    cf_string *strings = CF_NEW(&parser->scratch, cf_string, tensor->size), *next = strings;
    cf_bytes text;
    for (cf_repeated each = cf_each(parser, proto, TENSOR_STRINGS); cf_next_bytes(&each, &text);) {
        if (text.size > CF_ONNX_MOST_STRING_BYTES)
            cf_parse_fail(parser, CF_ERR_LIMIT, "one of its strings passes the limit of %d bytes",
                          CF_ONNX_MOST_STRING_BYTES);
        *next++ = (cf_string){(const char *)text.at, text.size};
    }
    return cf_from_data(reader->device, CF_STRING, shape_of(tensor), strings);
}

static cf_bytes external_entry(cf_parser *parser, cf_bytes proto, const char *key) {
    cf_bytes entry;
    for (cf_repeated each = cf_each(parser, proto, TENSOR_EXTERNAL_DATA);
         cf_next_bytes(&each, &entry);)
        if (cf_bytes_are(cf_field_bytes(parser, entry, ENTRY_KEY), key))
            return cf_field_bytes(parser, entry, ENTRY_VALUE);
    return (cf_bytes){0};
}

static size_t external_number(cf_parser *parser, cf_bytes proto, const char *key,
                              size_t otherwise) {
    cf_bytes text = external_entry(parser, proto, key);
    size_t number = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = (unsigned)text.at[i] - '0';
        if (digit > 9 || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, digit, &number))
            cf_parse_fail(parser, CF_ERR_FORMAT, "its external data has the %s '%.*s'", key,
                          CF_SHOW(text));
    }
    return text.size ? number : otherwise;
}

/* A location can be spelled in any number of ways, and each must not read the file again. */
static cf_onnx_source *open_once(cf_tensor_reader *reader, const char *location) {
    cf_parser *parser = reader->parser;
    char path[PATH_MAX];
    cf_parse_check(parser, cf_locate_beside(reader->path, location, path));
    cf_onnx_source *source = cf_names_find(&reader->by_path, cf_bytes_of(path));
    if (source) return source;
    cf_parse_check(parser, cf_source_open(reader->device, path, &source));
    cf_status status = cf_file_list_add(reader->files, source);
    cf_source_release(source);
    cf_parse_check(parser, status);
    const char *kept = cf_copy_text(parser, &parser->scratch, cf_bytes_of(path));
    cf_names_add(&reader->by_path, &parser->scratch, cf_bytes_of(kept), source);
    return source;
}

static cf_onnx_source *external_file(cf_tensor_reader *reader, cf_bytes location) {
    cf_parser *parser = reader->parser;
    cf_onnx_source *source = cf_names_find(&reader->by_location, location);
    if (source) return source;
    if (location.size == 0)
        cf_parse_fail(parser, CF_ERR_FORMAT, "its external data has no location");
    if (!reader->path)
        cf_parse_fail(parser, CF_ERR_UNSUPPORTED,
                      "its data is in the file %.*s, so the model must be opened by its path",
                      CF_SHOW(location));
    source = open_once(reader, cf_copy_name(parser, &parser->scratch, location));
    /* Its text would pass for a small weight. */
    if (cf_is_lfs_pointer(source->bytes))
        cf_parse_fail(parser, CF_ERR_FORMAT, "its external data %.*s is %s", CF_SHOW(location),
                      cf_guess_format(source->bytes));
    cf_names_add(&reader->by_location, &parser->scratch, location, source);
    return source;
}

static cf_tensor *from_external(cf_tensor_reader *reader, const tensor_form *tensor,
                                cf_bytes proto) {
    cf_parser *parser = reader->parser;
    cf_bytes location = external_entry(parser, proto, "location");
    size_t needed = stored_count(tensor) * cf_dtype_size(tensor->dtype);
    size_t offset = external_number(parser, proto, "offset", 0);
    size_t length = external_number(parser, proto, "length", needed);
    cf_onnx_source *source = external_file(reader, location);
    cf_bytes file = source->bytes;
    if (offset > file.size || length > file.size - offset) {
        const char *format = cf_guess_format(file);
        cf_parse_fail(parser, CF_ERR_FORMAT,
                      "it needs %zu bytes from offset %zu of %.*s, which has %zu: that file is %s",
                      length, offset, CF_SHOW(location), file.size, format ? format : "cut off");
    }
    expect_amount(parser, length, needed, "bytes");
    cf_parse_check(parser, cf_source_fetch(source, offset, length));
    return from_raw(reader, tensor, (cf_bytes){file.at + offset, length}, source);
}

static const cf_onnx_type *type_of(cf_parser *parser, cf_bytes proto) {
    const cf_onnx_type *type = cf_onnx_type_of_code(cf_field_int(parser, proto, TENSOR_DATA_TYPE));
    if (!type) cf_parse_fail(parser, cf_last_status(), "%s", cf_last_error());
    return type;
}

void cf_expect_layout(cf_parser *parser, cf_bytes proto, const cf_tensor *given) {
    tensor_form stored = {.dtype = type_of(parser, proto)->dtype};
    read_shape(parser, proto, TENSOR_DIMS, &stored);
    cf_dtype dtype = cf_tensor_dtype(given);
    if (dtype != stored.dtype || !cf_same_dims(cf_tensor_shape(given), shape_of(&stored)))
        cf_parse_fail(parser, dtype != stored.dtype ? CF_ERR_DTYPE : CF_ERR_SHAPE,
                      "it is %s%s, and what is given in its place is %s%s",
                      cf_dtype_name(stored.dtype), cf_show_dims(shape_of(&stored)).text,
                      cf_dtype_name(dtype), cf_show_dims(cf_tensor_shape(given)).text);
}

static cf_tensor *from_any_encoding(cf_tensor_reader *reader, cf_bytes proto) {
    cf_parser *parser = reader->parser;
    const cf_onnx_type *type = type_of(parser, proto);
    if (cf_field_bytes(parser, proto, TENSOR_SEGMENT).at)
        cf_parse_fail(parser, CF_ERR_UNSUPPORTED, "a tensor in segments is not supported");
    tensor_form tensor = {.dtype = type->dtype};
    read_shape(parser, proto, TENSOR_DIMS, &tensor);
    if (tensor.dtype == CF_STRING) return from_strings(reader, &tensor, proto);
    if (cf_field_int(parser, proto, TENSOR_LOCATION)) return from_external(reader, &tensor, proto);
    cf_bytes raw = cf_field_bytes(parser, proto, TENSOR_RAW);
    if (raw.size) return from_raw(reader, &tensor, raw, reader->source);
    return from_numbers(reader, &tensor, proto, (uint32_t)type->field);
}

static cf_tensor *checked(cf_parser *parser, cf_tensor *tensor) {
    cf_parse_check(parser, cf_tensor_status(tensor));
    return tensor;
}

cf_tensor *cf_read_tensor(cf_tensor_reader *reader, cf_bytes proto) {
    return checked(reader->parser, from_any_encoding(reader, proto));
}

static void release_tensor(void *tensor) { cf_release(tensor); }

/* A scatter would broadcast what does not fit. */
static void check_sparse_parts(cf_parser *parser, const cf_tensor *values, const cf_tensor *indices,
                               int rank) {
    int64_t count = cf_tensor_size(values);
    cf_dims shape = cf_tensor_shape(indices);
    if (!cf_same_dims(shape, CF_DIMS(count)) && !cf_same_dims(shape, CF_DIMS(count, rank)))
        cf_parse_fail(parser, CF_ERR_FORMAT,
                      "it has %" PRId64 " values and rank %d, but indices of the shape %s", count,
                      rank, cf_show_dims(shape).text);
}

cf_tensor *cf_read_sparse_tensor(cf_tensor_reader *reader, cf_bytes proto) {
    cf_parser *parser = reader->parser;
    cf_tensor *values = cf_read_tensor(reader, cf_field_bytes(parser, proto, SPARSE_VALUES));
    tensor_form tensor = {.dtype = cf_tensor_dtype(values)};
    read_shape(parser, proto, SPARSE_DIMS, &tensor);
    cf_tensor *dense = cf_zeros(reader->device, tensor.dtype, shape_of(&tensor));
    if (cf_tensor_size(values) > 0) {
        cf_tensor *indices = cf_read_tensor(reader, cf_field_bytes(parser, proto, SPARSE_INDICES));
        check_sparse_parts(parser, values, indices, tensor.rank);
        if (cf_tensor_shape(indices).count == 1) {
            dense = cf_reshape(dense, CF_DIMS(-1));
            indices = cf_reshape(indices, CF_DIMS(-1, 1));
        }
        dense = cf_scatter_nd(dense, indices, values, CF_UPDATE_ASSIGN);
    }
    /* Borrowing it back is what marks it as a weight. */
    const void *data;
    cf_parse_check(parser, cf_data(dense, &data));
    return checked(parser, cf_borrow(reader->device, tensor.dtype, shape_of(&tensor), data,
                                     CF_BORROW_WEIGHT, release_tensor, cf_retain(dense)));
}
