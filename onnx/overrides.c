/* What the options of cf_session_open_with change in a model while it loads. */
#include "onnx/loader.h"
#include "onnx/schema.h"

#include <inttypes.h>

static void check_extents(cf_parser *parser, const cf_open_options *options) {
    for (size_t i = 0; i < options->extent_count; i++) {
        const cf_fixed_extent *fixed = options->extents ? &options->extents[i] : NULL;
        if (!fixed || !fixed->name || !*fixed->name)
            cf_parse_fail(parser, CF_ERR_ARGUMENT, "fixed extent %zu has no name", i);
        if (fixed->extent < 0)
            cf_parse_fail(parser, CF_ERR_ARGUMENT,
                          "the extent '%.200s' cannot be fixed at %" PRId64, fixed->name,
                          fixed->extent);
    }
}

static void index_replacement(cf_loader *loader, const cf_initializer *given,
                              const cf_names *present) {
    cf_parser *parser = &loader->parser;
    if (!given || !given->name || !given->tensor)
        cf_parse_fail(parser, CF_ERR_ARGUMENT, "a given initializer lacks its name or its tensor");
    cf_bytes name = cf_bytes_of(given->name);
    cf_now_reading(loader, "the given initializer", name);
    cf_parse_check(parser, cf_tensor_status(given->tensor));
    if (cf_tensor_device(given->tensor) != loader->model->device ||
        cf_tensor_is_sequence(given->tensor))
        cf_parse_fail(parser, CF_ERR_DEVICE, "it is not a tensor on the session's device");
    cf_parse_check(parser, cf_eval(given->tensor));
    if (cf_names_find(&loader->replacements, name))
        cf_parse_fail(parser, CF_ERR_ARGUMENT, "it is given twice");
    if (given->required && !cf_names_find(present, name))
        cf_parse_fail(parser, CF_ERR_ARGUMENT, "the model has none of that name");
    cf_names_add(&loader->replacements, &parser->scratch, name, given->tensor);
    cf_now_reading(loader, NULL, name);
}

static void index_replacements(cf_loader *loader, cf_bytes graph) {
    cf_parser *parser = &loader->parser;
    const cf_open_options *options = loader->options;
    cf_names present = {0};
    cf_bytes tensor;
    for (cf_repeated each = cf_each(parser, graph, GRAPH_INITIALIZER);
         cf_next_bytes(&each, &tensor);) {
        cf_bytes name = cf_field_bytes(parser, tensor, TENSOR_NAME);
        if (name.size && !cf_names_find(&present, name))
            cf_names_add(&present, &parser->scratch, name, loader);
    }
    for (size_t i = 0; i < options->initializer_count; i++)
        index_replacement(loader, options->initializers ? &options->initializers[i] : NULL,
                          &present);
}

void cf_load_overrides(cf_loader *loader, cf_bytes graph) {
    const cf_open_options *options = loader->options;
    check_extents(&loader->parser, options);
    if (options->initializer_count) index_replacements(loader, graph);
    if (!options->seed) return;
    loader->model->next_seed = CF_NEW(&loader->model->arena, _Atomic(uint64_t), 1);
    atomic_init(loader->model->next_seed, *options->seed);
}

int64_t cf_fixed_extent_of(cf_loader *loader, cf_bytes dim) {
    const cf_open_options *options = loader->options;
    for (size_t i = 0; i < options->extent_count; i++) {
        const cf_fixed_extent *fixed = &options->extents[i];
        uint32_t field = fixed->is_denotation ? DIM_DENOTATION : DIM_SYMBOL;
        if (cf_bytes_are(cf_field_bytes(&loader->parser, dim, field), fixed->name))
            return fixed->extent;
    }
    return -1;
}

cf_tensor *cf_replacement_of(cf_loader *loader, cf_bytes tensor) {
    cf_parser *parser = &loader->parser;
    if (!loader->replacements.count) return NULL;
    cf_tensor *given =
        cf_names_find(&loader->replacements, cf_field_bytes(parser, tensor, TENSOR_NAME));
    if (given) cf_expect_layout(parser, tensor, given);
    return given;
}
