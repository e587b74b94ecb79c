/* A graph's inputs and outputs, as they are declared. */
#include "onnx/loader.h"
#include "onnx/schema.h"

#include <stdio.h>

static void load_shape(cf_loader *loader, cf_bytes proto, bool public, cf_port *port) {
    cf_parser *parser = &loader->parser;
    cf_arena *arena = &loader->model->arena;
    int rank = cf_count_items(parser, proto, SHAPE_DIM, CF_DELIMITED);
    if (rank > CF_MAX_RANK)
        cf_parse_fail(parser, CF_ERR_LIMIT, "its rank of %d passes the limit of %d", rank,
                      CF_MAX_RANK);
    int64_t *extents = CF_NEW(arena, int64_t, rank);
    port->symbols = CF_NEW(arena, const char *, rank);
    port->shape = cf_dims_of(extents, rank);
    port->has_shape = true;
    cf_bytes dim;
    cf_repeated each = cf_each(parser, proto, SHAPE_DIM);
    for (int axis = 0; cf_next_bytes(&each, &dim); axis++) {
        int64_t extent = (int64_t)cf_field_number(parser, dim, DIM_VALUE, CF_VARINT, UINT64_MAX);
        if (extent < 0 && public) extent = cf_fixed_extent_of(loader, dim);
        cf_bytes symbol = cf_field_bytes(parser, dim, DIM_SYMBOL);
        extents[axis] = extent < 0 ? -1 : extent;
        if (extent < 0 && symbol.size) port->symbols[axis] = cf_copy_name(parser, arena, symbol);
    }
}

/* Takes one wrapper off a TypeProto, if it has it. */
static bool unwrap(cf_parser *parser, cf_bytes *type, uint32_t wrapper) {
    cf_bytes wrapped = cf_field_bytes(parser, *type, wrapper);
    if (wrapped.at) *type = cf_field_bytes(parser, wrapped, TYPE_ELEMENT);
    return wrapped.at != NULL;
}

static void spell_type(cf_loader *loader, const char *element, cf_port *port) {
    char text[64];
    snprintf(text, sizeof text, "%s%stensor(%s)%s%s", port->optional ? "optional(" : "",
             port->sequence ? "seq(" : "", element, port->sequence ? ")" : "",
             port->optional ? ")" : "");
    port->type = cf_copy_text(&loader->parser, &loader->model->arena, cf_bytes_of(text));
}

static void load_type(cf_loader *loader, cf_bytes type, bool public, cf_port *port) {
    const uint64_t other_types =
        1 << TYPE_SEQUENCE | 1 << TYPE_MAP | 1 << TYPE_SPARSE_TENSOR | 1 << TYPE_OPTIONAL;
    cf_parser *parser = &loader->parser;
    port->optional = unwrap(parser, &type, TYPE_OPTIONAL);
    port->sequence = unwrap(parser, &type, TYPE_SEQUENCE);
    if (public && cf_fields_present(parser, type) & other_types)
        cf_note_lack(loader, "the type of '%.200s' (a map, sparse tensor or nested sequence)",
                     port->name);
    cf_bytes tensor = cf_field_bytes(parser, type, TYPE_TENSOR);
    cf_bytes shape = cf_field_bytes(parser, tensor, TYPE_SHAPE);
    if (shape.at) load_shape(loader, shape, public, port);
    int64_t code = cf_field_int(parser, tensor, TYPE_ELEMENT);
    if (code == 0) return;
    const cf_onnx_type *element = cf_onnx_type_of_code(code);
    if (!element) cf_parse_fail(parser, cf_last_status(), "%s", cf_last_error());
    port->has_dtype = true;
    port->dtype = element->dtype;
    spell_type(loader, element->name, port);
}

void cf_load_port(cf_loader *loader, cf_bytes proto, bool public, cf_port *port) {
    cf_parser *parser = &loader->parser;
    cf_bytes name = cf_field_bytes(parser, proto, VALUE_NAME);
    port->name = cf_copy_name(parser, &loader->model->arena, name);
    port->type = "";
    cf_now_reading(loader, "the declaration of", name);
    load_type(loader, cf_field_bytes(parser, proto, VALUE_TYPE), public, port);
    cf_now_reading(loader, NULL, name);
}

const char *cf_port_name(const cf_port *port) { return port ? port->name : NULL; }
const char *cf_port_type(const cf_port *port) { return port ? port->type : NULL; }
bool cf_port_is_required(const cf_port *port) { return port && port->required; }
bool cf_port_is_sequence(const cf_port *port) { return port && port->sequence; }
bool cf_port_is_optional(const cf_port *port) { return port && port->optional; }

bool cf_port_dtype(const cf_port *port, cf_dtype *dtype) {
    if (!port || !port->has_dtype) return false;
    if (dtype) *dtype = port->dtype;
    return true;
}

bool cf_port_shape(const cf_port *port, cf_dims *shape) {
    if (!port || !port->has_shape) return false;
    if (shape) *shape = port->shape;
    return true;
}

const char *cf_port_symbol(const cf_port *port, int axis) {
    return port && axis >= 0 && axis < port->shape.count ? port->symbols[axis] : NULL;
}
