/* Loading one node: an op that has a row, or a call to one of the model's functions. */
#include "onnx/limits.h"
#include "onnx/loader.h"
#include "onnx/schema.h"

static cf_bytes label_of(cf_parser *parser, cf_bytes proto) {
    cf_bytes label = cf_field_bytes(parser, proto, NODE_NAME);
    cf_repeated outputs = cf_each(parser, proto, NODE_OUTPUT);
    while (label.size == 0 && cf_next_bytes(&outputs, &label))
        continue;
    return label;
}

static void load_inputs(cf_loader *loader, cf_name_scope *scope, cf_bytes proto,
                        cf_onnx_node *node) {
    cf_parser *parser = &loader->parser;
    node->reads =
        CF_NEW(&loader->model->arena, int, cf_count_items(parser, proto, NODE_INPUT, CF_DELIMITED));
    cf_bytes name;
    for (cf_repeated each = cf_each(parser, proto, NODE_INPUT); cf_next_bytes(&each, &name);)
        node->reads[node->read_count++] = cf_resolve_name(loader, scope, name);
    node->input_count = node->read_count;
}

/* Empty names at the end are the same as none. */
static int named_count(const int *slots, int count) {
    while (count > 0 && slots[count - 1] == CF_NO_SLOT)
        count--;
    return count;
}

static void check_arity(cf_loader *loader, const cf_onnx_node *node, int least, int most,
                        int most_outputs) {
    int inputs = named_count(node->reads, node->input_count);
    int outputs = named_count(node->outputs, node->output_count);
    if (inputs < least || inputs > most) {
        int bound = inputs < least ? least : most;
        cf_refuse_misfit(loader, node, "%s takes %s%d input%s, not %d", node->op,
                         least == most    ? ""
                         : inputs < least ? "at least "
                                          : "at most ",
                         bound, bound == 1 ? "" : "s", inputs);
    }
    for (int i = 0; i < least; i++)
        if (node->reads[i] == CF_NO_SLOT)
            cf_refuse_misfit(loader, node, "%s needs its input %d", node->op, i);
    if (outputs > most_outputs)
        cf_refuse_misfit(loader, node, "%s gives at most %d output%s, not %d", node->op,
                         most_outputs, most_outputs == 1 ? "" : "s", outputs);
}

void cf_count_expansion(cf_loader *loader, cf_bytes proto) {
    loader->called_bytes += proto.size;
    if (loader->called_bytes > loader->tensors.source->bytes.size + CF_ONNX_MOST_CALLED_BYTES)
        cf_parse_fail(&loader->parser, CF_ERR_LIMIT,
                      "function calls expand past the limit of %d bytes",
                      CF_ONNX_MOST_CALLED_BYTES);
}

/* The first binding of a name counts, so the call's own come before the function's defaults. */
static void bind_arguments(cf_loader *loader, const cf_name_scope *caller, cf_bytes proto,
                           uint32_t field, cf_names *arguments) {
    cf_parser *parser = &loader->parser;
    cf_bytes attribute;
    for (cf_repeated each = cf_each(parser, proto, field); cf_next_bytes(&each, &attribute);) {
        cf_bytes name = cf_field_bytes(parser, attribute, ATTRIBUTE_NAME);
        cf_bytes value = cf_follow_reference(loader, caller, attribute);
        if (value.at && !cf_names_find(arguments, name))
            cf_names_add(arguments, &parser->scratch, name,
                         cf_arena_copy(&parser->scratch, &value, 1, sizeof value));
    }
}

/* The body is loaded anew for each call, with its inputs as other names for the caller's slots. So
 * what it computes from initializers alone is constant, as it would be outside a function. */
static void load_call(cf_loader *loader, const cf_name_scope *caller, cf_bytes proto,
                      cf_onnx_function *function, cf_onnx_node *node) {
    cf_parser *parser = &loader->parser;
    cf_bytes body = function->proto, name;
    if (function->loading)
        cf_parse_fail(parser, CF_ERR_FORMAT, "the function %s calls itself", node->op);
    cf_count_expansion(loader, body);
    check_arity(loader, node, 0, cf_count_items(parser, body, FUNCTION_INPUT, CF_DELIMITED),
                cf_count_items(parser, body, FUNCTION_OUTPUT, CF_DELIMITED));

    cf_names arguments = {0};
    bind_arguments(loader, caller, proto, NODE_ATTRIBUTE, &arguments);
    bind_arguments(loader, caller, body, FUNCTION_DEFAULT, &arguments);
    cf_name_scope scope = {.opsets = &function->opsets, .arguments = &arguments};
    cf_repeated inputs = cf_each(parser, body, FUNCTION_INPUT);
    for (int i = 0; cf_next_bytes(&inputs, &name); i++)
        cf_alias_name(loader, &scope, name, i < node->input_count ? node->reads[i] : CF_NO_SLOT);

    node->row = &cf_call_importer;
    node->has_graphs = true;
    node->attributes = CF_NEW(&loader->model->arena, cf_onnx_attribute, 1);
    function->loading = true;
    node->attributes[node->attribute_count++] = (cf_onnx_attribute){
        .name = "body", .type = 'g', .graph = cf_load_body(loader, &scope, body)};
    function->loading = false;
}

void cf_load_node(cf_loader *loader, cf_name_scope *scope, cf_bytes proto, cf_onnx_node *node) {
    cf_parser *parser = &loader->parser;
    cf_bytes label = label_of(parser, proto);
    cf_now_reading(loader, "node", label);
    node->label = cf_copy_name(parser, &loader->model->arena, label);
    load_inputs(loader, scope, proto, node);

    cf_bytes domain = cf_field_bytes(parser, proto, NODE_DOMAIN);
    cf_bytes op = cf_qualified_name(loader, domain, cf_field_bytes(parser, proto, NODE_OP),
                                    cf_field_bytes(parser, proto, NODE_OVERLOAD));
    cf_onnx_function *function = cf_names_find(&loader->functions, op);
    if (function) {
        node->op = cf_copy_name(parser, &loader->model->arena, op);
        load_call(loader, scope, proto, function, node);
        return;
    }
    const cf_importer *row = cf_find_importer(loader, scope->opsets, domain, op, node);
    if (!row) return;
    node->row = row;
    node->op = row->name;
    check_arity(loader, node, row->inputs.least, row->inputs.most, row->most_outputs);
    cf_load_attributes(loader, scope, proto, node);
}
