/* Writing a model out again, with what the options have changed. Other fields are copied as is. */
#include "core/integers.h"
#include "core/memory.h"
#include "onnx/limits.h"
#include "onnx/loader.h"
#include "onnx/schema.h"

#include <stdio.h>
#include <unistd.h>

typedef enum {
    MODEL,
    MAIN_GRAPH,
    GRAPH,
    FUNCTION,
    NODE,
    ATTRIBUTE,
    SPARSE,
    PORT,
    TYPE,
    TENSOR_TYPE,
    SHAPE,
    DIM,
    INITIALIZER, /* Of the main graph. */
    TENSOR
} message;

/* The ways down to what may change: a tensor, or an extent of the model's own ports. */
static const struct {
    message outer;
    uint32_t field;
    message inner;
} nesting[] = {
    {MODEL, MODEL_GRAPH, MAIN_GRAPH},
    {MODEL, MODEL_FUNCTION, FUNCTION},
    {MAIN_GRAPH, GRAPH_NODE, NODE},
    {MAIN_GRAPH, GRAPH_INITIALIZER, INITIALIZER},
    {MAIN_GRAPH, GRAPH_SPARSE_INITIALIZER, SPARSE},
    {MAIN_GRAPH, GRAPH_INPUT, PORT},
    {MAIN_GRAPH, GRAPH_OUTPUT, PORT},
    {GRAPH, GRAPH_NODE, NODE},
    {GRAPH, GRAPH_INITIALIZER, TENSOR},
    {GRAPH, GRAPH_SPARSE_INITIALIZER, SPARSE},
    {FUNCTION, FUNCTION_NODE, NODE},
    {FUNCTION, FUNCTION_DEFAULT, ATTRIBUTE},
    {NODE, NODE_ATTRIBUTE, ATTRIBUTE},
    {ATTRIBUTE, ATTRIBUTE_TENSOR, TENSOR},
    {ATTRIBUTE, ATTRIBUTE_GRAPH, GRAPH},
    {ATTRIBUTE, ATTRIBUTE_SPARSE_TENSOR, SPARSE},
    {SPARSE, SPARSE_VALUES, TENSOR},
    {SPARSE, SPARSE_INDICES, TENSOR},
    {PORT, VALUE_TYPE, TYPE},
    {TYPE, TYPE_TENSOR, TENSOR_TYPE},
    {TENSOR_TYPE, TYPE_SHAPE, SHAPE},
    {SHAPE, SHAPE_DIM, DIM},
};

enum { LENGTH_BYTES = 5, DATA_ALIGNMENT = 64, MOST_NESTING = 3 * CF_ONNX_MOST_DEPTH + 16 };

/* A file that takes its name only once it is whole, so a model may be saved over itself. */
typedef struct {
    FILE *file;
    char path[PATH_MAX], draft[PATH_MAX];
} output;

typedef struct {
    cf_loader *loader;
    output model, data;
    int depth;
} saving;

static void fail_to_write(saving *s, const output *out) {
    cf_parse_check(&s->loader->parser, cf_file_failure("write", out->path));
}

static void open_output(saving *s, output *out, const char *suffix) {
    static atomic_uint drafts;
    const char *path = s->loader->options->save_path;
    snprintf(out->path, PATH_MAX, "%s%s", path, suffix);
    if (snprintf(out->draft, PATH_MAX, "%s%s.%d-%u", path, suffix, getpid(), drafts++) >= PATH_MAX)
        cf_parse_fail(&s->loader->parser, CF_ERR_IO, "the path to save the model at is too long");
    if (!(out->file = fopen(out->draft, "wbxe"))) fail_to_write(s, out);
}

static void commit_output(saving *s, output *out) {
    if (out->file && (fflush(out->file) || ferror(out->file) || rename(out->draft, out->path)))
        fail_to_write(s, out);
}

static void close_output(output *out) {
    if (!out->file) return;
    fclose(out->file);
    unlink(out->draft);
}

static void put_bytes(FILE *file, cf_bytes bytes) {
    if (bytes.size) fwrite(bytes.at, 1, bytes.size, file);
}

static void put_varint(FILE *file, uint64_t number, int least_bytes) {
    for (; number >= 0x80 || least_bytes > 1; number >>= 7, least_bytes--)
        fputc((int)(number & 0x7f) | 0x80, file);
    fputc((int)number, file);
}

static void put_number(FILE *file, uint64_t field, uint64_t number) {
    put_varint(file, field << 3 | CF_VARINT, 1);
    put_varint(file, number, 1);
}

/* Returns where the content starts. Its length is padded to a fixed width, and filled in later. */
static off_t begin_field(FILE *file, uint64_t field) {
    put_varint(file, field << 3 | CF_DELIMITED, 1);
    put_varint(file, 0, LENGTH_BYTES);
    return ftello(file);
}

static void end_field(saving *s, off_t start) {
    FILE *file = s->model.file;
    off_t end = ftello(file);
    if ((end - start) >> (7 * LENGTH_BYTES))
        cf_parse_fail(&s->loader->parser, CF_ERR_LIMIT, "the model is too large to save");
    if (fseeko(file, start - LENGTH_BYTES, SEEK_SET)) fail_to_write(s, &s->model);
    put_varint(file, (uint64_t)(end - start), LENGTH_BYTES);
    if (fseeko(file, end, SEEK_SET)) fail_to_write(s, &s->model);
}

static void put_text(saving *s, uint64_t field, const char *text) {
    off_t start = begin_field(s->model.file, field);
    fputs(text, s->model.file);
    end_field(s, start);
}

static void put_external_entry(saving *s, const char *key, const char *value) {
    off_t start = begin_field(s->model.file, TENSOR_EXTERNAL_DATA);
    put_text(s, ENTRY_KEY, key);
    put_text(s, ENTRY_VALUE, value);
    end_field(s, start);
}

static void put_external(saving *s, cf_bytes raw) {
    if (!s->data.file) open_output(s, &s->data, ".data");
    for (off_t at = ftello(s->data.file); at > 0 && at % DATA_ALIGNMENT; at++)
        fputc(0, s->data.file);
    char offset[24], length[24];
    snprintf(offset, sizeof offset, "%lld", (long long)ftello(s->data.file));
    snprintf(length, sizeof length, "%zu", raw.size);
    put_bytes(s->data.file, raw);
    const char *slash = strrchr(s->data.path, '/');
    put_external_entry(s, "location", slash ? slash + 1 : s->data.path);
    put_external_entry(s, "offset", offset);
    put_external_entry(s, "length", length);
    put_number(s->model.file, TENSOR_LOCATION, 1);
}

/* What was external stays so, since protobuf's readers take no model of over 2 GiB. */
static void put_tensor(saving *s, cf_bytes proto, cf_tensor *given) {
    cf_parser *parser = &s->loader->parser;
    bool external = cf_field_int(parser, proto, TENSOR_LOCATION);
    if (!given && !external) {
        put_bytes(s->model.file, proto);
        return;
    }
    char *name = cf_copy_name(parser, &parser->scratch, cf_field_bytes(parser, proto, TENSOR_NAME));
    cf_tensor *tensor = given ? given : cf_read_tensor(&s->loader->tensors, proto);
    cf_bytes rest;
    cf_parse_check(parser, cf_onnx_encode_tensor(tensor, name, &parser->unowned, &rest.size));
    rest.at = parser->unowned;
    for (cf_any_field field; cf_take_any_field(parser, &rest, &field);) {
        if (external && field.id == TENSOR_RAW)
            put_external(s, field.content);
        else
            put_bytes(s->model.file, field.whole);
    }
    cf_free(parser->unowned);
    parser->unowned = NULL;
}

static void put_dim(saving *s, cf_bytes dim) {
    cf_parser *parser = &s->loader->parser;
    bool is_free = (int64_t)cf_field_number(parser, dim, DIM_VALUE, CF_VARINT, UINT64_MAX) < 0;
    int64_t fixed = is_free ? cf_fixed_extent_of(s->loader, dim) : -1;
    if (fixed >= 0) put_number(s->model.file, DIM_VALUE, (uint64_t)fixed);
    for (cf_any_field field; cf_take_any_field(parser, &dim, &field);)
        if (fixed < 0 || field.id == DIM_DENOTATION) put_bytes(s->model.file, field.whole);
}

static void put_message(saving *s, message kind, cf_bytes proto);

static void put_fields(saving *s, message kind, cf_bytes proto) {
    for (cf_any_field field; cf_take_any_field(&s->loader->parser, &proto, &field);) {
        size_t row = 0;
        while (row < CF_COUNT(nesting) &&
               (nesting[row].outer != kind || nesting[row].field != field.id))
            row++;
        if (row == CF_COUNT(nesting) || !field.content.size) {
            put_bytes(s->model.file, field.whole);
            continue;
        }
        off_t start = begin_field(s->model.file, field.id);
        put_message(s, nesting[row].inner, field.content);
        end_field(s, start);
    }
}

/* A function that nothing calls has not been loaded, so nobody has checked its depth. */
static void put_message(saving *s, message kind, cf_bytes proto) {
    if (s->depth++ > MOST_NESTING)
        cf_parse_fail(&s->loader->parser, CF_ERR_LIMIT,
                      "subgraphs nest deeper than the limit of %d", CF_ONNX_MOST_DEPTH);
    if (kind == INITIALIZER || kind == TENSOR)
        put_tensor(s, proto, kind == TENSOR ? NULL : cf_replacement_of(s->loader, proto));
    else if (kind == DIM)
        put_dim(s, proto);
    else
        put_fields(s, kind, proto);
    s->depth--;
}

static bool save_or_escape(saving *s) {
    if (setjmp(s->loader->parser.escape)) return false;
    open_output(s, &s->model, "");
    put_message(s, MODEL, s->loader->tensors.source->bytes);
    commit_output(s, &s->data);
    commit_output(s, &s->model);
    return true;
}

/* A failure stops here on its way out, for the files to be closed. */
void cf_save_model(cf_loader *loader) {
    saving *s = CF_NEW(&loader->parser.scratch, saving, 1);
    s->loader = loader;
    jmp_buf outer;
    memcpy(outer, loader->parser.escape, sizeof outer);
    bool saved = save_or_escape(s);
    memcpy(loader->parser.escape, outer, sizeof outer);
    close_output(&s->data);
    close_output(&s->model);
    if (!saved) cf_parse_check(&loader->parser, cf_last_status());
}
