/* Loading a graph or a function's body: its names become slots. */
#include "core/memory.h"
#include "onnx/limits.h"
#include "onnx/loader.h"
#include "onnx/schema.h"

/* A graph's own names are all defined before any node is loaded. So nodes may come in any order,
 * and the graph's slots are adjacent even though its subgraphs take slots too. */
typedef struct {
    cf_loader *loader;
    cf_name_scope *scope;
    cf_onnx_graph *graph;
    cf_definition *definitions;
} building;

static int new_slot(cf_loader *loader) {
    cf_model *model = loader->model;
    if (model->slot_count > CF_ONNX_MOST_VALUES)
        cf_parse_fail(&loader->parser, CF_ERR_LIMIT, "the model passes the limit of %d values",
                      CF_ONNX_MOST_VALUES);
    cf_parse_check(&loader->parser, cf_reserve(&model->constants, &model->slot_room,
                                               model->slot_count + 1, sizeof *model->constants));
    model->constants[model->slot_count] = NULL;
    return (int)model->slot_count++;
}

static void add_name(cf_loader *loader, cf_name_scope *scope, cf_definition *definition) {
    cf_parser *parser = &loader->parser;
    if (definition->name.size == 0) cf_parse_fail(parser, CF_ERR_FORMAT, "a value has no name");
    if (definition->name.size > CF_ONNX_MOST_NAME_BYTES)
        cf_parse_fail(parser, CF_ERR_LIMIT, "the name '%.*s...' passes the limit of %d bytes",
                      CF_SHOW(definition->name), CF_ONNX_MOST_NAME_BYTES);
    if (cf_names_find(&scope->definitions, definition->name))
        cf_parse_fail(parser, CF_ERR_FORMAT, "the value '%.*s' is defined twice",
                      CF_SHOW(definition->name));
    cf_names_add(&scope->definitions, &parser->scratch, definition->name, definition);
}

static int define(building *b, cf_bytes name, int producer) {
    cf_definition *definition = &b->definitions[b->graph->slot_count++];
    *definition = (cf_definition){new_slot(b->loader), producer, name};
    add_name(b->loader, b->scope, definition);
    return definition->slot;
}

void cf_alias_name(cf_loader *loader, cf_name_scope *scope, cf_bytes name, int slot) {
    cf_definition *definition = CF_NEW(&loader->parser.scratch, cf_definition, 1);
    *definition = (cf_definition){slot, -1, name};
    add_name(loader, scope, definition);
}

/* Recurses once for each enclosing graph, of which there are at most CF_ONNX_MOST_DEPTH. */
int cf_resolve_name(cf_loader *loader, cf_name_scope *scope, cf_bytes name) {
    if (name.size == 0) return CF_NO_SLOT;
    const cf_definition *definition = cf_names_find(&scope->definitions, name);
    if (definition) return definition->slot;
    if (!scope->outer)
        cf_parse_fail(&loader->parser, CF_ERR_FORMAT,
                      "no input, initializer or node defines the value '%.*s'", CF_SHOW(name));
    int slot = cf_resolve_name(loader, scope->outer, name);
    struct cf_capture *capture = CF_NEW(&loader->parser.scratch, struct cf_capture, 1);
    *capture = (struct cf_capture){scope->captures, slot};
    scope->captures = capture;
    scope->capture_count++;
    cf_alias_name(loader, scope, name, slot);
    return slot;
}

static cf_onnx_value *hold_constant(cf_loader *loader, cf_tensor *tensor, const char *label) {
    cf_parse_check(&loader->parser, cf_model_hold(loader->model, cf_label(tensor, label)));
    cf_onnx_value *value = cf_value_with_host(&loader->model->arena, tensor);
    if (!value) cf_parse_check(&loader->parser, cf_last_status());
    return value;
}

cf_onnx_value *cf_load_constant(cf_loader *loader, cf_bytes proto, bool sparse, const char *label) {
    cf_tensor *tensor = sparse ? cf_read_sparse_tensor(&loader->tensors, proto)
                               : cf_read_tensor(&loader->tensors, proto);
    return hold_constant(loader, tensor, label);
}

/* Some exporters store a weight once for each layer that shares it. */
static void expect_same_weight(cf_loader *loader, cf_tensor *first, cf_bytes proto, bool sparse) {
    cf_parser *parser = &loader->parser;
    cf_tensor *second = sparse ? cf_read_sparse_tensor(&loader->tensors, proto)
                               : cf_read_tensor(&loader->tensors, proto);
    cf_dtype dtype = cf_tensor_dtype(first);
    bool same = dtype == cf_tensor_dtype(second) &&
                cf_same_dims(cf_tensor_shape(first), cf_tensor_shape(second));
    const void *a = NULL, *b = NULL;
    if (same && dtype == CF_STRING) {
        cf_parse_check(parser, cf_read(cf_all(cf_equal(first, second), CF_NO_DIMS, false), &same,
                                       sizeof same));
    } else if (same && cf_tensor_size(first) > 0) {
        cf_parse_check(parser, cf_data(first, &a));
        cf_parse_check(parser, cf_data(second, &b));
        same = memcmp(a, b, (size_t)cf_tensor_size(first) * cf_dtype_size(dtype)) == 0;
    }
    if (!same) cf_parse_fail(parser, CF_ERR_FORMAT, "it is defined twice, with different values");
}

static void load_initializers(building *b, cf_bytes proto, uint32_t field) {
    cf_loader *loader = b->loader;
    cf_parser *parser = &loader->parser;
    bool sparse = field == GRAPH_SPARSE_INITIALIZER;
    cf_bytes tensor;
    for (cf_repeated each = cf_each(parser, proto, field); cf_next_bytes(&each, &tensor);) {
        cf_bytes named = sparse ? cf_field_bytes(parser, tensor, SPARSE_VALUES) : tensor;
        cf_bytes name = cf_field_bytes(parser, named, TENSOR_NAME);
        cf_now_reading(loader, "initializer", name);
        const cf_definition *known = cf_names_find(&b->scope->definitions, name);
        int slot = known ? known->slot : define(b, name, -1);
        const char *label = cf_copy_name(parser, &parser->scratch, name);
        cf_tensor *given = sparse || b->scope->outer ? NULL : cf_replacement_of(loader, tensor);
        cf_onnx_value **constant = &loader->model->constants[slot];
        if (!*constant)
            *constant = given ? hold_constant(loader, given, label)
                              : cf_load_constant(loader, tensor, sparse, label);
        else if (!given)
            expect_same_weight(loader, (*constant)->tensor, tensor, sparse);
        cf_now_reading(loader, NULL, name);
    }
}

static int count_node_outputs(cf_parser *parser, cf_bytes proto, uint32_t field) {
    size_t count = 0;
    cf_bytes node;
    for (cf_repeated each = cf_each(parser, proto, field); cf_next_bytes(&each, &node);)
        count += cf_count_values(parser, node, NODE_OUTPUT, CF_DELIMITED);
    return count > CF_ONNX_MOST_VALUES ? CF_ONNX_MOST_VALUES + 1 : (int)count;
}

static building begin(cf_loader *loader, cf_name_scope *scope, int most_slots) {
    if (loader->depth++ > CF_ONNX_MOST_DEPTH)
        cf_parse_fail(&loader->parser, CF_ERR_LIMIT,
                      "subgraphs and function calls nest deeper than the limit of %d",
                      CF_ONNX_MOST_DEPTH);
    cf_now_reading(loader, NULL, (cf_bytes){0});
    if (loader->model->slot_count == CF_NO_SLOT) new_slot(loader);
    building b = {loader, scope, CF_NEW(&loader->model->arena, cf_onnx_graph, 1),
                  CF_NEW(&loader->parser.scratch, cf_definition, most_slots + 1)};
    b.graph->first_slot = (int)loader->model->slot_count;
    return b;
}

static cf_onnx_graph *finish(building *b) {
    cf_order_graph(b->loader, b->graph, b->definitions);
    b->loader->depth--;
    return b->graph;
}

static void define_outputs(building *b, cf_bytes proto, int position) {
    cf_parser *parser = &b->loader->parser;
    cf_onnx_node *node = &b->graph->nodes[position];
    node->outputs = CF_NEW(&b->loader->model->arena, int,
                           cf_count_items(parser, proto, NODE_OUTPUT, CF_DELIMITED));
    cf_bytes name;
    for (cf_repeated each = cf_each(parser, proto, NODE_OUTPUT); cf_next_bytes(&each, &name);)
        node->outputs[node->output_count++] = name.size ? define(b, name, position) : CF_NO_SLOT;
}

static void load_nodes(building *b, cf_bytes proto, uint32_t field) {
    cf_loader *loader = b->loader;
    cf_parser *parser = &loader->parser;
    cf_onnx_graph *graph = b->graph;
    graph->node_count = cf_count_items(parser, proto, field, CF_DELIMITED);
    if (b->scope->arguments) loader->called_nodes += (size_t)graph->node_count + 1;
    if (loader->called_nodes > CF_ONNX_MOST_CALLED_NODES)
        cf_parse_fail(parser, CF_ERR_LIMIT, "its function calls expand past the limit of %d nodes",
                      CF_ONNX_MOST_CALLED_NODES);
    graph->nodes = CF_NEW(&loader->model->arena, cf_onnx_node, graph->node_count);
    cf_bytes node;
    cf_repeated each = cf_each(parser, proto, field);
    for (int i = 0; cf_next_bytes(&each, &node); i++)
        define_outputs(b, node, i);
    each = cf_each(parser, proto, field);
    for (int i = 0; cf_next_bytes(&each, &node); i++)
        cf_load_node(loader, b->scope, node, &graph->nodes[i]);
    cf_now_reading(loader, NULL, (cf_bytes){0});
}

static cf_port *load_ports(building *b, cf_bytes proto, uint32_t field, int *count) {
    cf_parser *parser = &b->loader->parser;
    *count = cf_count_items(parser, proto, field, CF_DELIMITED);
    cf_port *ports = CF_NEW(&b->loader->model->arena, cf_port, *count), *port = ports;
    cf_bytes info;
    for (cf_repeated each = cf_each(parser, proto, field); cf_next_bytes(&each, &info);)
        cf_load_port(b->loader, info, !b->scope->outer, port++);
    return ports;
}

static int resolve_output(building *b, const char *name) {
    cf_now_reading(b->loader, "output", cf_bytes_of(name));
    int slot = cf_resolve_name(b->loader, b->scope, cf_bytes_of(name));
    if (slot == CF_NO_SLOT) cf_parse_fail(&b->loader->parser, CF_ERR_FORMAT, "it has no value");
    cf_now_reading(b->loader, NULL, (cf_bytes){0});
    return slot;
}

/* Before IR 4, a subgraph too listed its initializers, after its real inputs. One among those would
 * pass for a constant, although each iteration gives it a value. */
static void drop_listed_initializers(cf_loader *loader, cf_onnx_graph *graph) {
    cf_onnx_value **constants = loader->model->constants;
    while (graph->input_count && constants[graph->inputs[graph->input_count - 1].slot])
        graph->input_count--;
    for (int i = 0; i < graph->input_count; i++)
        if (constants[graph->inputs[i].slot])
            cf_parse_fail(&loader->parser, CF_ERR_FORMAT,
                          "'%.200s' is both an input and an initializer of a subgraph",
                          graph->inputs[i].name);
}

static void keep_names(building *b) {
    cf_arena *arena = &b->loader->model->arena;
    b->graph->names = CF_NEW(arena, const char *, b->graph->slot_count);
    for (int i = 0; i < b->graph->slot_count; i++)
        b->graph->names[i] = cf_copy_text(&b->loader->parser, arena, b->definitions[i].name);
}

/* Dumps and reports name nodes, so that is the likely mistake. */
static _Noreturn void refuse_extra_output(building *b, const char *name) {
    const cf_onnx_graph *graph = b->graph;
    for (const cf_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (strcmp(node->label, name) == 0 && node->output_count && node->outputs[0] != CF_NO_SLOT)
            cf_parse_fail(&b->loader->parser, CF_ERR_ARGUMENT,
                          "'%.200s' is a node, not a value; its first output is '%.200s'", name,
                          graph->names[node->outputs[0] - graph->first_slot]);
    cf_parse_fail(&b->loader->parser, CF_ERR_ARGUMENT, "the main graph has no value '%.200s'",
                  name);
}

static void add_extra_outputs(building *b) {
    const cf_open_options *options = b->loader->options;
    cf_parser *parser = &b->loader->parser;
    cf_onnx_graph *graph = b->graph;
    if (!options->extra_output_count) return;
    bool *is_output = CF_NEW(&parser->scratch, bool, graph->slot_count);
    cf_port *ports =
        CF_NEW(&b->loader->model->arena, cf_port, graph->output_count + graph->slot_count);
    for (int i = 0; i < graph->output_count; i++) {
        ports[i] = graph->outputs[i];
        is_output[ports[i].slot - graph->first_slot] = true;
    }
    graph->outputs = ports;
    for (size_t i = 0; i < options->extra_output_count; i++) {
        const char *name = options->extra_outputs ? options->extra_outputs[i] : NULL;
        if (!name) cf_parse_fail(parser, CF_ERR_ARGUMENT, "extra output %zu has no name", i);
        const cf_definition *value = cf_names_find(&b->scope->definitions, cf_bytes_of(name));
        if (!value) refuse_extra_output(b, name);
        int own = value->slot - graph->first_slot;
        if (!is_output[own])
            ports[graph->output_count++] =
                (cf_port){.name = graph->names[own], .type = "", .slot = value->slot};
        is_output[own] = true;
    }
}

cf_onnx_graph *cf_load_graph(cf_loader *loader, cf_name_scope *scope, cf_bytes proto) {
    cf_parser *parser = &loader->parser;
    building b = begin(loader, scope,
                       cf_count_items(parser, proto, GRAPH_INPUT, CF_DELIMITED) +
                           cf_count_items(parser, proto, GRAPH_INITIALIZER, CF_DELIMITED) +
                           cf_count_items(parser, proto, GRAPH_SPARSE_INITIALIZER, CF_DELIMITED) +
                           count_node_outputs(parser, proto, GRAPH_NODE));
    cf_onnx_graph *graph = b.graph;
    graph->inputs = load_ports(&b, proto, GRAPH_INPUT, &graph->input_count);
    for (int i = 0; i < graph->input_count; i++)
        graph->inputs[i].slot = define(&b, cf_bytes_of(graph->inputs[i].name), -1);
    load_initializers(&b, proto, GRAPH_INITIALIZER);
    load_initializers(&b, proto, GRAPH_SPARSE_INITIALIZER);
    if (scope->outer) drop_listed_initializers(loader, graph);
    load_nodes(&b, proto, GRAPH_NODE);
    graph->outputs = load_ports(&b, proto, GRAPH_OUTPUT, &graph->output_count);
    for (int i = 0; i < graph->output_count; i++)
        graph->outputs[i].slot = resolve_output(&b, graph->outputs[i].name);
    if (!scope->outer) {
        keep_names(&b);
        add_extra_outputs(&b);
    }
    return finish(&b);
}

cf_onnx_graph *cf_load_body(cf_loader *loader, cf_name_scope *scope, cf_bytes proto) {
    cf_parser *parser = &loader->parser;
    cf_arena *arena = &loader->model->arena;
    building b = begin(loader, scope, count_node_outputs(parser, proto, FUNCTION_NODE));
    cf_onnx_graph *graph = b.graph;
    load_nodes(&b, proto, FUNCTION_NODE);
    graph->outputs =
        CF_NEW(arena, cf_port, cf_count_items(parser, proto, FUNCTION_OUTPUT, CF_DELIMITED));
    cf_bytes name;
    for (cf_repeated each = cf_each(parser, proto, FUNCTION_OUTPUT); cf_next_bytes(&each, &name);) {
        cf_port *port = &graph->outputs[graph->output_count++];
        port->name = cf_copy_name(parser, arena, name);
        port->slot = resolve_output(&b, port->name);
    }
    return finish(&b);
}
