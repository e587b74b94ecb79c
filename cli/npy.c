#include "cli/npy.h"

#include "cli/text.h"

#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER_ALIGNMENT = 64, PREAMBLE_BYTES = 10 };

/* NumPy's letter for each dtype that it has. The others are untyped bytes to it. */
static char kind_of(cf_dtype dtype) {
    static const char kinds[] = {
        [CF_BOOL] = 'b', [CF_I8] = 'i',  [CF_I16] = 'i',    [CF_I32] = 'i',   [CF_I64] = 'i',
        [CF_U8] = 'u',   [CF_U16] = 'u', [CF_U32] = 'u',    [CF_U64] = 'u',   [CF_F16] = 'f',
        [CF_F32] = 'f',  [CF_F64] = 'f', [CF_FLEX32] = 'f', [CF_STRING] = 'U'};
    return (size_t)dtype < sizeof kinds && kinds[dtype] ? kinds[dtype] : 'V';
}

static bool find_dtype(const npy_header *header, const cf_dtype *expected, cf_dtype *dtype) {
    if (header->kind == 'V') {
        if (!expected || kind_of(*expected) != 'V' || cf_dtype_size(*expected) != header->item_size)
            return cli_fail("it holds untyped elements of %zu bytes, as NumPy saves bf16, float8 "
                            "and 4-bit arrays, but %s is expected",
                            header->item_size,
                            expected ? cf_dtype_name(*expected) : "no such dtype");
        *dtype = *expected;
        return true;
    }
    *dtype = CF_F8E5M2; /* The one type to which ml_dtypes gives a letter. */
    if (header->kind == 'f' && header->item_size == 1) return true;
    for (*dtype = CF_BOOL; cf_dtype_name(*dtype); ++*dtype)
        if (kind_of(*dtype) == header->kind && cf_dtype_size(*dtype) == header->item_size)
            return true;
    return cli_fail("castfuse has no dtype for NumPy's '%c%zu'", header->kind, header->item_size);
}

/* Where the file keeps the element that comes `index`th in row-major order. */
static const char *element(const npy_header *header, size_t index) {
    if (!header->fortran_order) return header->data + index * header->item_size;
    size_t position = 0;
    for (int axis = header->rank; axis-- > 0; index /= header->shape[axis])
        position = position * header->shape[axis] + index % header->shape[axis];
    return header->data + position * header->item_size;
}

static cf_dims shape_of(const npy_header *header) {
    return cf_dims_of(header->shape, header->rank);
}

static cf_tensor *decode_numbers(cf_device *device, const npy_header *header, cf_dtype dtype) {
    if (!header->fortran_order && !header->big_endian && dtype != CF_BOOL)
        return cf_from_data(device, dtype, shape_of(header), header->data);
    size_t size = header->item_size;
    char *values = cli_alloc(header->count, size);
    for (size_t i = 0; i < header->count; i++) {
        const char *from = element(header, i);
        for (size_t byte = 0; byte < size; byte++)
            values[i * size + byte] = from[header->big_endian ? size - 1 - byte : byte];
        if (dtype == CF_BOOL) values[i] = values[i] != 0;
    }
    cf_tensor *tensor = cf_from_data(device, dtype, shape_of(header), values);
    free(values);
    return tensor;
}

/* The bytes written to `out`, or SIZE_MAX if `text` is not in the converter's encoding. */
static size_t convert(iconv_t converter, cf_string text, char *out, size_t room) {
    char *in = (char *)text.data, *next = out;
    if (text.size && iconv(converter, &in, &text.size, &next, &room) == (size_t)-1) return SIZE_MAX;
    return next - out;
}

/* A U element is UTF-32, which is never shorter than the same text in UTF-8. Both kinds of element
 * are padded with zeros. */
static bool decode_strings(cf_device *device, const npy_header *header, cf_tensor **tensor) {
    iconv_t converter = iconv_open("UTF-8", header->big_endian ? "UTF-32BE" : "UTF-32LE");
    if (converter == (iconv_t)-1) return cli_fail("this system's iconv lacks UTF-32");
    cf_string *strings = cli_alloc(header->count, sizeof *strings);
    char *texts = cli_alloc(header->count, header->count ? header->item_size : 1);
    bool ok = true;
    for (size_t i = 0; ok && i < header->count; i++) {
        cf_string text = {element(header, i), header->item_size};
        char *out = texts + i * header->item_size;
        if (header->kind == 'U') text = (cf_string){out, convert(converter, text, out, text.size)};
        ok = text.size != SIZE_MAX || cli_fail("its element %zu is not Unicode", i);
        while (ok && text.size && text.data[text.size - 1] == '\0')
            text.size--;
        strings[i] = text;
    }
    if (ok) *tensor = cf_from_data(device, CF_STRING, shape_of(header), strings);
    free(texts);
    free(strings);
    iconv_close(converter);
    return ok;
}

bool npy_decode(cf_device *device, const char *bytes, size_t size, const cf_dtype *expected,
                cf_tensor **tensor) {
    npy_header header;
    cf_dtype dtype = CF_STRING;
    if (!npy_read_header(bytes, size, &header)) return false;
    if (header.kind == 'S' || header.kind == 'U') {
        if (!decode_strings(device, &header, tensor)) return false;
    } else {
        if (!find_dtype(&header, expected, &dtype)) return false;
        *tensor = decode_numbers(device, &header, dtype);
    }
    return cli_ok(cf_tensor_status(*tensor));
}

static bool write_array(const char *path, const char *descr, cf_dims shape, cli_blob data) {
    cli_text header = cli_print("{'descr': '%s', 'fortran_order': False, 'shape': (", descr);
    for (int i = 0; i < shape.count; i++)
        cli_append(&header, "%" PRId64 ", ", shape.at[i]);
    cli_append(&header, ")}");
    size_t used = PREAMBLE_BYTES + strlen(header.text) + 1;
    cli_append(&header, "%*s\n", (int)(-used % HEADER_ALIGNMENT), "");
    size_t length = strlen(header.text);
    char preamble[PREAMBLE_BYTES] = "\x93NUMPY\x01";
    preamble[8] = (char)(length & 0xff);
    preamble[9] = (char)(length >> 8);
    const cli_blob parts[] = {{preamble, sizeof preamble}, {header.text, length}, data};
    return cli_write_parts(path, parts, CLI_COUNT(parts));
}

static bool write_strings(const char *path, const cf_tensor *tensor, const cf_string *strings) {
    iconv_t converter = iconv_open("UTF-32LE", "UTF-8");
    if (converter == (iconv_t)-1) return cli_fail("this system's iconv lacks UTF-32");
    size_t count = (size_t)cf_tensor_size(tensor), longest = 1;
    for (size_t i = 0; i < count; i++)
        if (strings[i].size > longest) longest = strings[i].size;
    size_t item_size = 4 * longest;
    cli_blob data = {cli_alloc(count, item_size), count * item_size};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = convert(converter, strings[i], data.bytes + i * item_size, item_size) != SIZE_MAX ||
             cli_fail("cannot write %s: element %zu is not UTF-8; a .pb file can hold it", path, i);
    ok = ok && write_array(path, cli_print("<U%zu", longest).text, cf_tensor_shape(tensor), data);
    free(data.bytes);
    iconv_close(converter);
    return ok;
}

bool npy_write(cf_tensor *tensor, const char *path) {
    const void *data;
    if (!cli_ok(cf_data(tensor, &data))) return false;
    cf_dtype dtype = cf_tensor_dtype(tensor);
    if (dtype == CF_STRING) return write_strings(path, tensor, data);
    size_t size = cf_dtype_size(dtype);
    return write_array(path, cli_print("%c%c%zu", size > 1 ? '<' : '|', kind_of(dtype), size).text,
                       cf_tensor_shape(tensor), (cli_blob){(char *)data, cf_tensor_bytes(tensor)});
}
