/* Loading a node's attributes, and checking them against its row. */
#include "core/integers.h"
#include "onnx/loader.h"
#include "onnx/schema.h"

#include <stdlib.h>

typedef struct {
    char type;
    int code; /* AttributeProto.AttributeType */
    uint32_t field;
    const char *description;
} attribute_type;

static const attribute_type attribute_types[] = {
    {'f', 1, ATTRIBUTE_FLOAT, "a float"},
    {'i', 2, ATTRIBUTE_INT, "an integer"},
    {'d', 2, ATTRIBUTE_INT, "an integer"},
    {'s', 3, ATTRIBUTE_STRING, "a string"},
    {'t', 4, ATTRIBUTE_TENSOR, "a tensor"},
    {'g', 5, ATTRIBUTE_GRAPH, "a graph"},
    {'F', 6, ATTRIBUTE_FLOATS, "a list of floats"},
    {'I', 7, ATTRIBUTE_INTS, "a list of integers"},
    {'S', 8, ATTRIBUTE_STRINGS, "a list of strings"},
    {'x', 11, ATTRIBUTE_SPARSE_TENSOR, "a sparse tensor"},
    {'p', 13, ATTRIBUTE_TYPE_PROTO, "a type"},
};

/* One entry of a row's list of attributes. */
typedef struct {
    cf_bytes name;
    char type;
    bool required;
    cf_bytes only; /* The one value that is taken, if `at` is set. */
} declaration;

static bool next_declaration(const char **list, declaration *next) {
    if (!*list) return false;
    const char *start = *list + strspn(*list, " "), *colon = strchr(start, ':');
    if (!colon) return false;
    *list = colon + strcspn(colon, " ");
    *next = (declaration){.name = {(const uint8_t *)start, (size_t)(colon - start)},
                          .type = colon[1],
                          .required = colon[2] == '!'};
    if (colon[2] == '=')
        next->only = (cf_bytes){(const uint8_t *)colon + 3, (size_t)(*list - colon - 3)};
    return true;
}

static const attribute_type *declared_type(const cf_importer *row, cf_bytes name,
                                           declaration *entry) {
    for (const char *list = row->attributes; next_declaration(&list, entry);)
        if (cf_bytes_equal(entry->name, name))
            for (size_t i = 0; i < CF_COUNT(attribute_types); i++)
                if (attribute_types[i].type == entry->type) return &attribute_types[i];
    return NULL;
}

/* The earliest models give no type, and only the field that is present shows it. */
static bool has_type(cf_parser *parser, cf_bytes proto, const attribute_type *type) {
    int64_t code = cf_field_int(parser, proto, ATTRIBUTE_TYPE);
    if (code) return code == type->code;
    uint64_t present = cf_fields_present(parser, proto);
    for (size_t i = 0; i < CF_COUNT(attribute_types); i++)
        if (attribute_types[i].field != type->field && present >> attribute_types[i].field & 1)
            return false;
    return true;
}

/* A single value is stored as a list of one. Protobuf may leave a zero out, so the list has room
 * for one in any case, and the last of several counts. */
static void load_numbers(cf_loader *loader, cf_bytes proto, uint32_t field,
                         cf_onnx_attribute *out) {
    cf_parser *parser = &loader->parser;
    bool is_float = field == ATTRIBUTE_FLOAT || field == ATTRIBUTE_FLOATS;
    bool is_list = field == ATTRIBUTE_FLOATS || field == ATTRIBUTE_INTS;
    cf_wire_type wire = is_float ? CF_FIXED32 : CF_VARINT;
    out->count = is_list ? cf_count_items(parser, proto, field, wire) : 1;
    void *items = cf_arena_alloc(&loader->model->arena, (size_t)out->count, sizeof(int64_t));
    cf_repeated each = cf_each(parser, proto, field);
    uint64_t number;
    for (int i = 0; cf_next_number(&each, wire, &number); i += is_list) {
        float real;
        memcpy(&real, &number, sizeof real);
        if (is_float)
            ((double *)items)[i] = real;
        else
            ((int64_t *)items)[i] = (int64_t)number;
    }
    if (is_float)
        out->floats = items;
    else
        out->ints = items;
}

static cf_string copy_string(cf_loader *loader, cf_bytes text) {
    return (cf_string){cf_copy_text(&loader->parser, &loader->model->arena, text), text.size};
}

static void load_strings(cf_loader *loader, cf_bytes proto, uint32_t field,
                         cf_onnx_attribute *out) {
    cf_parser *parser = &loader->parser;
    bool is_list = field == ATTRIBUTE_STRINGS;
    out->count = is_list ? cf_count_items(parser, proto, field, CF_DELIMITED) : 1;
    cf_string *strings = CF_NEW(&loader->model->arena, cf_string, out->count);
    out->strings = strings;
    if (!is_list) *strings = copy_string(loader, cf_field_bytes(parser, proto, field));
    cf_bytes text;
    for (cf_repeated each = cf_each(parser, proto, field); is_list && cf_next_bytes(&each, &text);)
        *strings++ = copy_string(loader, text);
}

static cf_onnx_graph *load_subgraph(cf_loader *loader, cf_name_scope *outer, cf_bytes proto,
                                    cf_onnx_node *node) {
    cf_name_scope scope = {.outer = outer, .opsets = outer->opsets, .arguments = outer->arguments};
    cf_onnx_graph *graph = cf_load_graph(loader, &scope, proto);
    cf_now_reading(loader, "node", cf_bytes_of(node->label));
    int *reads = CF_NEW(&loader->model->arena, int, node->read_count + scope.capture_count);
    memcpy(reads, node->reads, (size_t)node->read_count * sizeof *reads);
    for (const struct cf_capture *capture = scope.captures; capture; capture = capture->next)
        reads[node->read_count++] = capture->slot;
    node->reads = reads;
    node->has_graphs = true;
    return graph;
}

static void load_value(cf_loader *loader, cf_name_scope *scope, cf_bytes proto, uint32_t field,
                       cf_onnx_node *node, cf_onnx_attribute *out) {
    cf_parser *parser = &loader->parser;
    switch (out->type) {
    case 's':
    case 'S': load_strings(loader, proto, field, out); break;
    case 't':
    case 'x':
        out->tensor = cf_load_constant(loader, cf_field_bytes(parser, proto, field),
                                       out->type == 'x', node->label);
        break;
    case 'g':
        out->graph = load_subgraph(loader, scope, cf_field_bytes(parser, proto, field), node);
        break;
    case 'p': break; /* An absent optional needs no type here. */
    default: load_numbers(loader, proto, field, out);
    }
    if (out->type == 'd' && !cf_onnx_type_of_code(out->ints[0]))
        cf_parse_fail(parser, cf_last_status(), "the attribute '%s' of %s: %s", out->name, node->op,
                      cf_last_error());
}

static bool node_has(const cf_onnx_node *node, cf_bytes name) {
    for (int i = 0; i < node->attribute_count; i++)
        if (cf_bytes_are(name, node->attributes[i].name)) return true;
    return false;
}

/* ONNX keeps names that start with two underscores for tools' own notes. */
static bool means_nothing(cf_bytes name) {
    return cf_bytes_are(name, "consumed_inputs") ||
           (name.size >= 2 && memcmp(name.at, "__", 2) == 0);
}

static void note_lack(cf_loader *loader, const cf_onnx_node *node, cf_bytes name, cf_bytes only) {
    if (only.at)
        cf_note_lack(loader, "the attribute '%.*s' of %s at other than %.*s", CF_SHOW(name),
                     node->op, CF_SHOW(only));
    else if (node->newer)
        cf_note_lack(loader, "the attribute '%.*s' of %s in opset %d (node '%.200s')",
                     CF_SHOW(name), node->op, node->opset, node->label);
    else
        cf_note_lack(loader, "the attribute '%.*s' of %s in opset %d", CF_SHOW(name), node->op,
                     node->opset);
}

/* A default is a string or a whole number. */
static bool has_value(const cf_onnx_attribute *attribute, cf_bytes text) {
    if (attribute->type == 's') return cf_bytes_are(text, attribute->strings->data);
    long number = strtol((const char *)text.at, NULL, 10);
    return attribute->type == 'f' ? attribute->floats[0] == (double)number
                                  : attribute->ints[0] == number;
}

static void load_attribute(cf_loader *loader, cf_name_scope *scope, cf_bytes name, cf_bytes proto,
                           cf_onnx_node *node) {
    cf_parser *parser = &loader->parser;
    declaration entry;
    const attribute_type *type = declared_type(node->row, name, &entry);
    if (!type) {
        if (!means_nothing(name)) note_lack(loader, node, name, (cf_bytes){0});
        return;
    }
    if (node_has(node, name))
        cf_parse_fail(parser, CF_ERR_FORMAT, "it has the attribute '%.*s' twice", CF_SHOW(name));
    if (!has_type(parser, proto, type))
        cf_refuse_misfit(loader, node, "the attribute '%.*s' of %s must be %s", CF_SHOW(name),
                         node->op, type->description);
    cf_onnx_attribute *attribute = &node->attributes[node->attribute_count++];
    attribute->name = cf_copy_name(parser, &loader->model->arena, name);
    attribute->type = type->type;
    load_value(loader, scope, proto, type->field, node, attribute);
    if (!entry.only.at) return;
    if (!has_value(attribute, entry.only)) note_lack(loader, node, name, entry.only);
    node->attribute_count--;
}

cf_bytes cf_follow_reference(cf_loader *loader, const cf_name_scope *scope, cf_bytes proto) {
    cf_bytes reference = cf_field_bytes(&loader->parser, proto, ATTRIBUTE_REFERENCE);
    if (reference.size == 0) return proto;
    if (!scope->arguments)
        cf_parse_fail(&loader->parser, CF_ERR_FORMAT,
                      "it refers to the attribute '%.*s' outside any function", CF_SHOW(reference));
    const cf_bytes *argument = cf_names_find(scope->arguments, reference);
    return argument ? *argument : (cf_bytes){0};
}

void cf_load_attributes(cf_loader *loader, cf_name_scope *scope, cf_bytes proto,
                        cf_onnx_node *node) {
    cf_parser *parser = &loader->parser;
    node->attributes = CF_NEW(&loader->model->arena, cf_onnx_attribute,
                              cf_count_items(parser, proto, NODE_ATTRIBUTE, CF_DELIMITED));
    cf_bytes attribute;
    for (cf_repeated each = cf_each(parser, proto, NODE_ATTRIBUTE);
         cf_next_bytes(&each, &attribute);) {
        cf_bytes value = cf_follow_reference(loader, scope, attribute);
        if (value.at != attribute.at) cf_count_expansion(loader, value);
        if (value.at)
            load_attribute(loader, scope, cf_field_bytes(parser, attribute, ATTRIBUTE_NAME), value,
                           node);
    }
    declaration entry;
    for (const char *list = node->row->attributes; next_declaration(&list, &entry);)
        if (entry.required && !node_has(node, entry.name))
            cf_refuse_misfit(loader, node, "%s needs the attribute '%.*s'", node->op,
                             CF_SHOW(entry.name));
}
