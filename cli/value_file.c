#include "cli/value_file.h"

#include "cli/npy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* SequenceProto and OptionalProto number these fields alike. */
enum { FIELD_KIND = 2, FIELD_TENSOR = 3, FIELD_SEQUENCE = 5 };
enum { KIND_TENSOR = 1, KIND_SEQUENCE = 3 };
enum { WIRE_NUMBER = 0, WIRE_BYTES = 2 };

static bool take_number(cli_blob *rest, uint64_t *value) {
    *value = 0;
    for (int shift = 0; rest->size && shift < 64; shift += 7) {
        unsigned char byte = (unsigned char)*rest->bytes++;
        rest->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

/* Moves past the next field. `content` is set for one that holds bytes, and else `number` is 0. */
static bool take_field(cli_blob *rest, uint64_t *number, cli_blob *content) {
    uint64_t tag, value;
    if (!take_number(rest, &tag) || !take_number(rest, &value) ||
        (tag % 8 != WIRE_NUMBER && (tag % 8 != WIRE_BYTES || value > rest->size)))
        return cli_fail("it is not the SequenceProto or OptionalProto that the model declares");
    *number = tag % 8 == WIRE_BYTES ? tag / 8 : 0;
    *content = (cli_blob){rest->bytes, *number ? value : 0};
    rest->bytes += content->size;
    rest->size -= content->size;
    return true;
}

static bool decode_tensor(cf_device *device, cli_blob file, cf_tensor **value) {
    return cli_ok(cf_onnx_decode_tensor(device, file.bytes, file.size, value));
}

static bool decode_sequence(cf_device *device, const cf_port *port, cli_blob file,
                            cf_tensor **value) {
    cf_tensor **items = cli_alloc(file.size / 2, sizeof *items);
    size_t count = 0;
    bool ok = true;
    while (ok && file.size) {
        uint64_t number = 0;
        cli_blob content;
        ok = take_field(&file, &number, &content) &&
             (number != FIELD_TENSOR || decode_tensor(device, content, &items[count++]));
    }
    cf_dtype dtype = CF_F32;
    if (ok && !cf_port_dtype(port, &dtype) && count) dtype = cf_tensor_dtype(items[0]);
    if (ok) *value = cf_sequence(dtype, items, count);
    free(items);
    return ok && cli_ok(cf_tensor_status(*value));
}

static bool decode_optional(cf_device *device, const cf_port *port, cli_blob file,
                            cf_tensor **value) {
    *value = NULL;
    while (file.size) {
        uint64_t number = 0;
        cli_blob content;
        if (!take_field(&file, &number, &content)) return false;
        if (number == FIELD_TENSOR) return decode_tensor(device, content, value);
        if (number == FIELD_SEQUENCE) return decode_sequence(device, port, content, value);
    }
    return true;
}

static bool decode(cf_device *device, const cf_port *port, cli_blob file, cf_tensor **value) {
    bool wrapped = cf_port_is_optional(port) || cf_port_is_sequence(port);
    if (!file.size && !wrapped) return cli_fail("it is empty");
    if (!cli_is_plausible(file)) return false;
    cf_dtype dtype;
    if (npy_has_magic(file.bytes, file.size))
        return npy_decode(device, file.bytes, file.size,
                          cf_port_dtype(port, &dtype) ? &dtype : NULL, value);
    if (cf_port_is_optional(port)) return decode_optional(device, port, file, value);
    if (cf_port_is_sequence(port)) return decode_sequence(device, port, file, value);
    return decode_tensor(device, file, value) || cli_fail("not a .npy file, and %s", cli_error());
}

bool cli_read_value(cf_device *device, const cf_port *port, const char *path, cf_tensor **value) {
    cli_blob file;
    if (!cli_read_file(path, &file)) return false;
    bool ok = decode(device, port, file, value) || cli_fail("%s: %s", path, cli_error());
    free(file.bytes);
    return ok;
}

static void put_number(FILE *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        fputc((int)(value & 0x7f) | 0x80, out);
    fputc((int)value, out);
}

static bool encode(cf_tensor *value, const char *name, bool optional, cli_blob *file);

static bool put_field(FILE *out, int number, cf_tensor *value) {
    cli_blob content = {0};
    bool ok = encode(value, "", false, &content);
    put_number(out, number * 8 + WIRE_BYTES);
    put_number(out, content.size);
    if (ok) fwrite(content.bytes, 1, content.size, out);
    free(content.bytes);
    return ok;
}

static bool put_tensor(FILE *out, cf_tensor *tensor, const char *name) {
    void *bytes;
    size_t size;
    if (!cli_ok(cf_onnx_encode_tensor(tensor, name, &bytes, &size))) return false;
    fwrite(bytes, 1, size, out);
    cf_free(bytes);
    return true;
}

static bool put_value(FILE *out, cf_tensor *value, const char *name, bool optional) {
    if (!value) return true;
    bool sequence = cf_tensor_is_sequence(value);
    if (!optional && !sequence) return put_tensor(out, value, name);
    put_number(out, FIELD_KIND * 8 + WIRE_NUMBER);
    put_number(out, optional && sequence ? KIND_SEQUENCE : KIND_TENSOR);
    if (optional) return put_field(out, sequence ? FIELD_SEQUENCE : FIELD_TENSOR, value);
    for (size_t i = 0; i < cf_sequence_length(value); i++)
        if (!put_field(out, FIELD_TENSOR, cf_sequence_item(value, i))) return false;
    return true;
}

/* Recurses at most twice: into an optional's sequence, and into that sequence's tensors. */
static bool encode(cf_tensor *value, const char *name, bool optional, cli_blob *file) {
    FILE *out = cli_need(open_memstream(&file->bytes, &file->size));
    bool ok = put_value(out, value, name, optional), fitted = !ferror(out);
    return fclose(out) == 0 && fitted ? ok : cli_fail("out of memory");
}

bool cli_write_value(const cf_port *port, cf_tensor *value, bool as_npy, const char *path) {
    if (as_npy && (!value || cf_tensor_is_sequence(value)))
        return cli_fail("output '%s' is %s, which only a .pb file can hold", cf_port_name(port),
                        value ? "a sequence" : "an absent optional");
    if (as_npy) return npy_write(value, path);
    cli_blob file = {0};
    bool ok = encode(value, cf_port_name(port), cf_port_is_optional(port), &file) &&
              cli_write_parts(path, &file, 1);
    free(file.bytes);
    return ok;
}
