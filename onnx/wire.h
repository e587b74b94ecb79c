/* Reading protobuf's wire format in place. A message is only a range of bytes, which each question
 * scans, stepping over the fields that it did not ask for: so no weight is touched. */
#ifndef CF_ONNX_WIRE_H
#define CF_ONNX_WIRE_H

#include "castfuse/base.h"
#include "core/arena.h"

#include <string.h>

typedef struct {
    const uint8_t *at; /* NULL for a field that is absent. */
    size_t size;
} cf_bytes;

/* A failure sets the error and jumps to `escape`, so whatever is held at that time must be
 * reachable from the parser or belong to a scope. */
typedef struct cf_parser {
    jmp_buf escape;
    cf_arena scratch;
    void *unowned;    /* Memory that has no other owner yet. */
    const char *kind; /* What is being read, for errors: "node", with its `name`. May be NULL. */
    cf_bytes name;
    bool malformed; /* The failure was that the bytes are not protobuf. */
} cf_parser;

/* Calls `parse`, frees what the parser holds, and returns the status of any failure. */
cf_status cf_parse(cf_parser *parser, void (*parse)(void *context), void *context);

_Noreturn void cf_parse_fail(cf_parser *parser, cf_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Fails with the thread's latest error unless `status` is CF_OK. */
void cf_parse_check(cf_parser *parser, cf_status status);

typedef enum { CF_VARINT = 0, CF_FIXED64 = 1, CF_DELIMITED = 2, CF_FIXED32 = 5 } cf_wire_type;

/* The values of a repeated field, packed or not. */
typedef struct {
    cf_parser *parser;
    cf_bytes rest, packed;
    uint32_t field;
} cf_repeated;

static inline cf_repeated cf_each(cf_parser *parser, cf_bytes message, uint32_t field) {
    return (cf_repeated){.parser = parser, .rest = message, .field = field};
}

bool cf_next_bytes(cf_repeated *values, cf_bytes *bytes);
bool cf_next_number(cf_repeated *values, cf_wire_type type, uint64_t *number);
size_t cf_count_values(cf_parser *parser, cf_bytes message, uint32_t field, cf_wire_type type);
/* The same, for a list that must keep within CF_ONNX_MOST_LIST_ITEMS. */
int cf_count_items(cf_parser *parser, cf_bytes message, uint32_t field, cf_wire_type type);

typedef struct {
    uint64_t id;
    cf_bytes whole;   /* With its tag. */
    cf_bytes content; /* Of a delimited field; absent for any other. */
} cf_any_field;

/* Takes the first field off `rest`. False if there is none. */
bool cf_take_any_field(cf_parser *parser, cf_bytes *rest, cf_any_field *field);

/* Single fields. As in protobuf, the last of several counts. */
cf_bytes cf_field_bytes(cf_parser *parser, cf_bytes message, uint32_t field);
uint64_t cf_field_number(cf_parser *parser, cf_bytes message, uint32_t field, cf_wire_type type,
                         uint64_t otherwise);
static inline int64_t cf_field_int(cf_parser *parser, cf_bytes message, uint32_t field) {
    return (int64_t)cf_field_number(parser, message, field, CF_VARINT, 0);
}
/* The field if it is stored as one packed run, and else nothing. */
cf_bytes cf_field_packed(cf_parser *parser, cf_bytes message, uint32_t field);
/* A bit for each field below 64 that is present. */
uint64_t cf_fields_present(cf_parser *parser, cf_bytes message);

/* A terminated copy of a name, which is refused if it is too long or holds a zero byte. */
char *cf_copy_name(cf_parser *parser, cf_arena *arena, cf_bytes name);
/* A terminated copy of any text. */
char *cf_copy_text(cf_parser *parser, cf_arena *arena, cf_bytes text);

static inline cf_bytes cf_bytes_of(const char *text) {
    return (cf_bytes){(const uint8_t *)text, strlen(text)};
}

static inline bool cf_bytes_equal(cf_bytes a, cf_bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.at, b.at, a.size) == 0);
}

static inline bool cf_bytes_are(cf_bytes bytes, const char *text) {
    return cf_bytes_equal(bytes, cf_bytes_of(text));
}

/* The arguments of a "%.*s" that shows the start of a name. */
#define CF_SHOW(bytes)                                                                             \
    (int)((bytes).size < 200 ? (bytes).size : 200), (bytes).at ? (const char *)(bytes).at : ""

#endif
