#include "onnx/wire.h"

#include "core/error.h"
#include "core/float_mode.h"
#include "core/memory.h"
#include "onnx/limits.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are used as they lie in a file");

static cf_status parse_or_escape(cf_parser *parser, void (*parse)(void *), void *context) {
    if (setjmp(parser->escape)) return cf_last_status();
    parse(context);
    return CF_OK;
}

cf_status cf_parse(cf_parser *parser, void (*parse)(void *context), void *context) {
    parser->scratch.escape = &parser->escape;
    cf_float_mode mode = cf_float_mode_enter();
    cf_status status = parse_or_escape(parser, parse, context);
    cf_float_mode_leave(mode);
    cf_free(parser->unowned);
    cf_arena_free(&parser->scratch);
    return status;
}

void cf_parse_fail(cf_parser *parser, cf_status status, const char *format, ...) {
    char cause[CF_ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (parser->kind)
        cf_fail(status, "%s '%.*s': %s", parser->kind, CF_SHOW(parser->name), cause);
    else
        cf_fail(status, "%s", cause);
    longjmp(parser->escape, 1);
}

void cf_parse_check(cf_parser *parser, cf_status status) {
    if (status != CF_OK) cf_parse_fail(parser, status, "%s", cf_last_error());
}

static _Noreturn void malformed(cf_parser *parser, const char *fault) {
    parser->malformed = true;
    cf_parse_fail(parser, CF_ERR_FORMAT, "the file is damaged or cut off: %s", fault);
}

static cf_bytes take_bytes(cf_parser *parser, cf_bytes *rest, uint64_t size) {
    if (size > rest->size) {
        char fault[96];
        snprintf(fault, sizeof fault, "a field needs %" PRIu64 " bytes, and %zu are left", size,
                 rest->size);
        malformed(parser, fault);
    }
    cf_bytes taken = {rest->at, size};
    *rest = (cf_bytes){rest->at + size, rest->size - size};
    return taken;
}

static inline uint64_t take_varint(cf_parser *parser, cf_bytes *rest) {
    uint64_t number = 0;
    for (size_t i = 0; i < 10 && i < rest->size; i++) {
        number |= (uint64_t)(rest->at[i] & 0x7f) << (7 * i);
        if (rest->at[i] < 0x80) {
            *rest = (cf_bytes){rest->at + i + 1, rest->size - i - 1};
            return number;
        }
    }
    malformed(parser, "a number has no end");
}

static size_t fixed_size(cf_wire_type type) { return type == CF_FIXED32 ? 4 : 8; }

static uint64_t take_number(cf_parser *parser, cf_bytes *rest, cf_wire_type type) {
    if (type == CF_VARINT) return take_varint(parser, rest);
    uint64_t number = 0;
    cf_bytes bytes = take_bytes(parser, rest, fixed_size(type));
    memcpy(&number, bytes.at, bytes.size);
    return number;
}

typedef struct {
    uint64_t id;
    cf_wire_type type;
    uint64_t number;
    cf_bytes bytes;
} wire_field;

static inline wire_field take_field(cf_parser *parser, cf_bytes *rest) {
    uint64_t tag = take_varint(parser, rest);
    wire_field field = {.id = tag >> 3, .type = (cf_wire_type)(tag & 7)};
    if (field.id == 0) malformed(parser, "a field has no number");
    switch (field.type) {
    case CF_DELIMITED: field.bytes = take_bytes(parser, rest, take_varint(parser, rest)); break;
    case CF_VARINT:
    case CF_FIXED32:
    case CF_FIXED64: field.number = take_number(parser, rest, field.type); break;
    default: malformed(parser, "a field has an unknown wire type");
    }
    return field;
}

bool cf_take_any_field(cf_parser *parser, cf_bytes *rest, cf_any_field *any) {
    if (rest->size == 0) return false;
    const uint8_t *start = rest->at;
    wire_field field = take_field(parser, rest);
    *any = (cf_any_field){field.id, {start, (size_t)(rest->at - start)}, field.bytes};
    return true;
}

/* A field of numbers may also come as a delimited run of them. */
static bool next_field(cf_repeated *values, cf_wire_type type, wire_field *field) {
    while (values->rest.size) {
        *field = take_field(values->parser, &values->rest);
        if (field->id != values->field) continue;
        if (field->type != type && field->type != CF_DELIMITED)
            malformed(values->parser, "a field has the wrong wire type");
        return true;
    }
    return false;
}

bool cf_next_bytes(cf_repeated *values, cf_bytes *bytes) {
    wire_field field;
    if (!next_field(values, CF_DELIMITED, &field)) return false;
    *bytes = field.bytes;
    return true;
}

bool cf_next_number(cf_repeated *values, cf_wire_type type, uint64_t *number) {
    while (values->packed.size == 0) {
        wire_field field;
        if (!next_field(values, type, &field)) return false;
        if (field.type == type) {
            *number = field.number;
            return true;
        }
        values->packed = field.bytes;
    }
    *number = take_number(values->parser, &values->packed, type);
    return true;
}

static size_t count_packed(cf_parser *parser, cf_bytes run, cf_wire_type type) {
    bool whole = type == CF_VARINT ? run.size == 0 || run.at[run.size - 1] < 0x80
                                   : run.size % fixed_size(type) == 0;
    if (!whole) malformed(parser, "a list ends inside a number");
    if (type != CF_VARINT) return run.size / fixed_size(type);
    size_t count = 0;
    for (size_t i = 0; i < run.size; i++)
        count += run.at[i] < 0x80;
    return count;
}

size_t cf_count_values(cf_parser *parser, cf_bytes message, uint32_t field, cf_wire_type type) {
    size_t count = 0;
    wire_field found;
    for (cf_repeated values = cf_each(parser, message, field); next_field(&values, type, &found);)
        count += found.type == type ? 1 : count_packed(parser, found.bytes, type);
    return count;
}

int cf_count_items(cf_parser *parser, cf_bytes message, uint32_t field, cf_wire_type type) {
    size_t count = cf_count_values(parser, message, field, type);
    if (count > CF_ONNX_MOST_LIST_ITEMS)
        cf_parse_fail(parser, CF_ERR_LIMIT, "a list of %zu items passes the limit of %d", count,
                      CF_ONNX_MOST_LIST_ITEMS);
    return (int)count;
}

cf_bytes cf_field_bytes(cf_parser *parser, cf_bytes message, uint32_t field) {
    cf_bytes last = {0};
    for (cf_repeated values = cf_each(parser, message, field); cf_next_bytes(&values, &last);)
        continue;
    return last;
}

uint64_t cf_field_number(cf_parser *parser, cf_bytes message, uint32_t field, cf_wire_type type,
                         uint64_t otherwise) {
    uint64_t last = otherwise;
    for (cf_repeated values = cf_each(parser, message, field);
         cf_next_number(&values, type, &last);)
        continue;
    return last;
}

cf_bytes cf_field_packed(cf_parser *parser, cf_bytes message, uint32_t field) {
    cf_bytes run = {0};
    while (message.size) {
        wire_field found = take_field(parser, &message);
        if (found.id != field) continue;
        if (run.at || found.type != CF_DELIMITED) return (cf_bytes){0};
        run = found.bytes;
    }
    return run;
}

uint64_t cf_fields_present(cf_parser *parser, cf_bytes message) {
    uint64_t present = 0;
    while (message.size) {
        wire_field found = take_field(parser, &message);
        if (found.id < 64) present |= (uint64_t)1 << found.id;
    }
    return present;
}

char *cf_copy_text(cf_parser *parser, cf_arena *arena, cf_bytes text) {
    if (text.size > CF_ONNX_MOST_STRING_BYTES)
        cf_parse_fail(parser, CF_ERR_LIMIT, "a string of %zu bytes passes the limit of %d",
                      text.size, CF_ONNX_MOST_STRING_BYTES);
    char *copy = cf_arena_alloc(arena, text.size + 1, 1);
    return text.size ? memcpy(copy, text.at, text.size) : copy;
}

char *cf_copy_name(cf_parser *parser, cf_arena *arena, cf_bytes name) {
    if (name.size > CF_ONNX_MOST_NAME_BYTES)
        cf_parse_fail(parser, CF_ERR_LIMIT, "a name of %zu bytes passes the limit of %d", name.size,
                      CF_ONNX_MOST_NAME_BYTES);
    if (name.size && memchr(name.at, 0, name.size))
        cf_parse_fail(parser, CF_ERR_FORMAT, "the name '%.*s' holds a zero byte", CF_SHOW(name));
    return cf_copy_text(parser, arena, name);
}
