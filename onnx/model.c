/* Loading a ModelProto. */
#include "onnx/model.h"

#include "core/integers.h"
#include "core/memory.h"
#include "onnx/loader.h"
#include "onnx/schema.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *key;
    bool of_graph;
    uint32_t field;
} text_fields[] = {
    {"producer_name", false, MODEL_PRODUCER_NAME},
    {"producer_version", false, MODEL_PRODUCER_VERSION},
    {"domain", false, MODEL_DOMAIN},
    {"doc_string", false, MODEL_DOC},
    {"graph_name", true, GRAPH_NAME},
    {"graph_doc_string", true, GRAPH_DOC},
};

static const char *copy_field(cf_loader *loader, cf_bytes message, uint32_t field) {
    cf_parser *parser = &loader->parser;
    return cf_copy_text(parser, &loader->model->arena, cf_field_bytes(parser, message, field));
}

static void load_info(cf_loader *loader, cf_bytes proto, cf_bytes graph) {
    enum { DIGITS = sizeof "-9223372036854775808" };
    cf_model *model = loader->model;
    model->info = CF_NEW(&model->arena, cf_onnx_entry, CF_COUNT(text_fields) + 1);
    for (size_t i = 0; i < CF_COUNT(text_fields); i++)
        model->info[model->info_count++] = (cf_onnx_entry){
            text_fields[i].key,
            copy_field(loader, text_fields[i].of_graph ? graph : proto, text_fields[i].field)};
    char *version = CF_NEW(&model->arena, char, DIGITS);
    snprintf(version, DIGITS, "%" PRId64, cf_field_int(&loader->parser, proto, MODEL_VERSION));
    model->info[model->info_count++] = (cf_onnx_entry){"model_version", version};
}

static void load_metadata(cf_loader *loader, cf_bytes proto) {
    cf_parser *parser = &loader->parser;
    cf_model *model = loader->model;
    model->metadata = CF_NEW(&model->arena, cf_onnx_entry,
                             cf_count_items(parser, proto, MODEL_METADATA, CF_DELIMITED));
    cf_bytes entry;
    for (cf_repeated each = cf_each(parser, proto, MODEL_METADATA); cf_next_bytes(&each, &entry);)
        model->metadata[model->metadata_count++] = (cf_onnx_entry){
            copy_field(loader, entry, ENTRY_KEY), copy_field(loader, entry, ENTRY_VALUE)};
}

static void declare_functions(cf_loader *loader, cf_bytes proto, const cf_opsets *model_opsets) {
    cf_parser *parser = &loader->parser;
    cf_bytes body;
    for (cf_repeated each = cf_each(parser, proto, MODEL_FUNCTION); cf_next_bytes(&each, &body);) {
        cf_bytes name = cf_qualified_name(loader, cf_field_bytes(parser, body, FUNCTION_DOMAIN),
                                          cf_field_bytes(parser, body, FUNCTION_NAME),
                                          cf_field_bytes(parser, body, FUNCTION_OVERLOAD));
        if (cf_names_find(&loader->functions, name))
            cf_parse_fail(parser, CF_ERR_FORMAT, "the function %.*s is defined twice",
                          CF_SHOW(name));
        cf_onnx_function *function = CF_NEW(&parser->scratch, cf_onnx_function, 1);
        function->proto = body;
        function->opsets.fallback = model_opsets;
        cf_load_opsets(loader, body, FUNCTION_OPSET, &function->opsets);
        cf_names_add(&loader->functions, &parser->scratch, name, function);
    }
}

/* Before IR 4 every initializer had to be listed as an input, which did not make it one. */
static void arrange_inputs(cf_loader *loader, cf_onnx_graph *graph) {
    cf_port *arranged = CF_NEW(&loader->model->arena, cf_port, graph->input_count);
    int count = 0;
    for (int defaults = 0; defaults <= (loader->ir_version >= 4); defaults++)
        for (int i = 0; i < graph->input_count; i++) {
            cf_port port = graph->inputs[i];
            if ((loader->model->constants[port.slot] != NULL) != defaults) continue;
            port.required = !defaults && !port.optional;
            arranged[count++] = port;
        }
    graph->inputs = arranged;
    graph->input_count = count;
}

static void refuse_lacks(cf_loader *loader) {
    if (loader->unlisted)
        cf_parse_fail(&loader->parser, CF_ERR_UNSUPPORTED, "unsupported: %s, and %d more",
                      loader->lacking, loader->unlisted);
    if (loader->lacks.count)
        cf_parse_fail(&loader->parser, CF_ERR_UNSUPPORTED, "unsupported: %s", loader->lacking);
}

static void load(void *context) {
    cf_loader *loader = context;
    cf_parser *parser = &loader->parser;
    cf_bytes proto = loader->tensors.source->bytes;
    cf_bytes graph = cf_field_bytes(parser, proto, MODEL_GRAPH);
    if (!graph.at) {
        parser->malformed = true;
        cf_parse_fail(parser, CF_ERR_FORMAT,
                      "the file has no graph: it is cut off, or is no ONNX model");
    }
    loader->ir_version = cf_field_int(parser, proto, MODEL_IR_VERSION);
    if (loader->ir_version >= 3 && !cf_field_bytes(parser, proto, MODEL_OPSET).at)
        cf_parse_fail(parser, CF_ERR_FORMAT, "the model imports no opset: the file may be cut off");
    load_info(loader, proto, graph);
    load_metadata(loader, proto);

    cf_load_overrides(loader, graph);
    cf_opsets opsets = {0};
    cf_load_opsets(loader, proto, MODEL_OPSET, &opsets);
    declare_functions(loader, proto, &opsets);
    cf_name_scope scope = {.opsets = &opsets};
    loader->model->graph = cf_load_graph(loader, &scope, graph);
    cf_now_reading(loader, NULL, (cf_bytes){0});
    refuse_lacks(loader);
    arrange_inputs(loader, loader->model->graph);
    if (loader->options->save_path) cf_save_model(loader);
}

/* Every writer puts the IR version first, so bytes that start otherwise were never a model. The
 * exception is a safetensors header whose length starts with that byte. */
static bool starts_as_a_model(cf_bytes bytes) {
    return bytes.size && bytes.at[0] == (MODEL_IR_VERSION << 3 | CF_VARINT) &&
           !(bytes.size > 8 && bytes.at[7] == 0 && bytes.at[8] == '{');
}

static cf_status refuse_format(cf_bytes bytes) {
    const char *format = cf_guess_format(bytes);
    return cf_fail(CF_ERR_FORMAT, "not an ONNX model: the file is %s",
                   format ? format : "of no known format");
}

/* A large file that is plainly of another format is not read to its end. */
static cf_status fetch_model(cf_onnx_source *source) {
    cf_bytes bytes = source->bytes;
    if (source->file >= 0 && !starts_as_a_model(bytes) && cf_guess_format(bytes))
        return refuse_format(bytes);
    return cf_source_fetch(source, 0, bytes.size);
}

cf_status cf_model_load(cf_model *model, cf_device *device, cf_onnx_source *source,
                        const cf_open_options *options) {
    model->device = cf_device_retain(device);
    CF_TRY(fetch_model(source));
    CF_TRY(cf_file_list_add(&model->files, source));
    cf_loader loader = {.model = model, .options = options};
    loader.tensors = (cf_tensor_reader){.parser = &loader.parser,
                                        .device = device,
                                        .source = source,
                                        .path = options->path,
                                        .files = &model->files};
    model->arena.escape = &loader.parser.escape;
    cf_scope *scope = cf_scope_open();
    cf_status status = cf_parse(&loader.parser, load, &loader);
    cf_scope_close(scope);
    model->arena.escape = NULL;
    if (loader.parser.malformed && !starts_as_a_model(source->bytes)) refuse_format(source->bytes);
    for (size_t i = 0; i < model->files.count; i++)
        cf_source_settle(model->files.at[i]);
    return status;
}

cf_status cf_model_hold(cf_model *model, cf_tensor *tensor) {
    CF_TRY(cf_reserve(&model->held, &model->held_room, model->held_count + 1, sizeof *model->held));
    model->held[model->held_count++] = cf_retain(tensor);
    return CF_OK;
}

void cf_model_free(cf_model *model) {
    for (size_t i = 0; i < model->held_count; i++)
        cf_release(model->held[i]);
    cf_file_list_free(&model->files);
    cf_free(model->held);
    cf_free(model->constants);
    cf_arena_free(&model->arena);
    cf_device_release(model->device);
}
