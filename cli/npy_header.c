/* A .npy header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}
 */
#include "cli/npy.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    const char *at, *end;
} header_cursor;

static void skip_spaces(header_cursor *c) {
    while (c->at < c->end && isspace((unsigned char)*c->at))
        c->at++;
}

static bool take(header_cursor *c, const char *token) {
    skip_spaces(c);
    size_t length = strlen(token);
    if ((size_t)(c->end - c->at) < length || memcmp(c->at, token, length) != 0) return false;
    c->at += length;
    return true;
}

static bool take_string(header_cursor *c, header_cursor *content) {
    take(c, "u"); /* Python 2 wrote u'descr'. */
    if (!take(c, "'") && !take(c, "\"")) return false;
    *content = (header_cursor){c->at, memchr(c->at, c->at[-1], c->end - c->at)};
    if (!content->end) return false;
    c->at = content->end + 1;
    return true;
}

static bool take_number(header_cursor *c, int64_t *value) {
    skip_spaces(c);
    const char *start = c->at;
    for (*value = 0; c->at < c->end && isdigit((unsigned char)*c->at); c->at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *c->at - '0', value))
            return false;
    return c->at > start;
}

static bool damaged(void) { return cli_fail("the .npy header is damaged"); }

static bool take_descr(header_cursor *c, npy_header *header) {
    if (take(c, "[")) return cli_fail("it holds records with named fields, not a plain array");
    header_cursor descr;
    if (!take_string(c, &descr)) return damaged();
    header_cursor whole = descr;
    header->big_endian = take(&descr, ">");
    if (!header->big_endian && !take(&descr, "<") && !take(&descr, "|")) take(&descr, "=");
    if (take(&descr, "O"))
        return cli_fail("it holds pickled Python objects; save numbers, or strings as dtype=str");
    header->kind = descr.at < descr.end ? *descr.at++ : '\0';
    int64_t size;
    if (!header->kind || !strchr("biufVSU", header->kind) || !take_number(&descr, &size) ||
        descr.at != descr.end || size > INT32_MAX) {
        int shown = whole.end - whole.at < 32 ? (int)(whole.end - whole.at) : 32;
        return cli_fail("castfuse has no dtype for NumPy's '%.*s'", shown, whole.at);
    }
    header->item_size = (size_t)size * (header->kind == 'U' ? 4 : 1);
    return true;
}

static bool take_order(header_cursor *c, npy_header *header) {
    header->fortran_order = take(c, "True");
    return header->fortran_order || take(c, "False") || damaged();
}

static bool take_shape(header_cursor *c, npy_header *header) {
    if (!take(c, "(")) return damaged();
    header->rank = 0;
    for (bool more = true; !take(c, ")"); more = take(c, ",")) {
        if (header->rank == CF_MAX_RANK) return cli_fail("it has more than %d axes", CF_MAX_RANK);
        if (!more || !take_number(c, &header->shape[header->rank++])) return damaged();
        take(c, "L"); /* Python 2 wrote 3L. */
    }
    return true;
}

static bool take_dictionary(header_cursor *c, npy_header *header) {
    static const struct {
        const char *key;
        bool (*take)(header_cursor *, npy_header *);
    } fields[] = {{"descr", take_descr}, {"fortran_order", take_order}, {"shape", take_shape}};
    unsigned seen = 0;
    if (!take(c, "{")) return damaged();
    for (bool more = true; !take(c, "}"); more = take(c, ",")) {
        header_cursor key;
        if (!more || !take_string(c, &key) || !take(c, ":")) return damaged();
        size_t i = 0;
        while (i < CLI_COUNT(fields) && !take(&key, fields[i].key))
            i++;
        if (i == CLI_COUNT(fields) || key.at != key.end) return damaged();
        if (!fields[i].take(c, header)) return false;
        seen |= 1u << i;
    }
    return seen == (1u << CLI_COUNT(fields)) - 1 || damaged();
}

static bool check_data(npy_header *header, size_t available) {
    bool overflows = false;
    header->count = 1;
    for (int i = 0; i < header->rank; i++)
        overflows |= __builtin_mul_overflow(header->count, header->shape[i], &header->count);
    size_t needed;
    if (overflows || __builtin_mul_overflow(header->count, header->item_size, &needed))
        return cli_fail("its shape is too large");
    /* Otherwise a few bytes could ask for any amount of memory. NumPy never writes this. */
    if (header->item_size == 0 && header->count) return cli_fail("its elements have no size");
    if (available < needed)
        return cli_fail("it is cut off: it has %zu of its %zu bytes of data", available, needed);
    if (available > needed)
        return cli_fail("it has %zu more bytes than its array needs", available - needed);
    return true;
}

bool npy_has_magic(const char *bytes, size_t size) {
    return size >= 6 && memcmp(bytes, "\x93NUMPY", 6) == 0;
}

bool npy_read_header(const char *bytes, size_t size, npy_header *header) {
    *header = (npy_header){0};
    if (!npy_has_magic(bytes, size)) return cli_fail("it is not a .npy file");
    const unsigned char *raw = (const unsigned char *)bytes;
    size_t start = size > 6 && raw[6] == 1 ? 10 : 12, length = 0;
    if (size < start) return cli_fail("it is cut off inside its header");
    if (raw[6] < 1 || raw[6] > 3)
        return cli_fail("it is a .npy of version %d.%d; castfuse reads 1 to 3", raw[6], raw[7]);
    for (size_t i = start; i-- > 8;)
        length = length << 8 | raw[i];
    if (length > size - start) return cli_fail("it is cut off inside its header");
    header->data = bytes + start + length;
    return take_dictionary(&(header_cursor){bytes + start, header->data}, header) &&
           check_data(header, size - start - length);
}
