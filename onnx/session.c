/* Opening a session, and what it tells about its model. */
#include "onnx/session.h"

#include "core/memory.h"
#include "core/sized.h"
#include "onnx/file_reader.h"

/* Takes over the reference to `source`. */
static cf_status open_source(cf_device *device, cf_onnx_source *source,
                             const cf_open_options *options, cf_session **session) {
    cf_session *opened = cf_calloc(1, sizeof *opened);
    cf_status status = CF_ERR_MEMORY;
    if (opened) {
        cf_plan_cache_init(&opened->plans);
        status = cf_model_load(&opened->model, device, source, options);
    }
    if (status == CF_OK) status = cf_record_constants(&opened->model);
    cf_source_release(source);
    if (status == CF_OK) {
        *session = opened;
        return CF_OK;
    }
    cf_session_close(opened);
    return options->path ? cf_fail(status, "%.400s: %s", options->path, cf_last_error()) : status;
}

cf_status cf_session_open_with(cf_device *device, const cf_open_options *given,
                               cf_session **session) {
    if (session) *session = NULL;
    cf_open_options options = CF_OPEN_OPTIONS_INIT;
    if (!given || !cf_read_sized(&options, given, CF_SIZE_THROUGH(cf_open_options, save_path)))
        return cf_fail(CF_ERR_ARGUMENT,
                       "session_open: the options do not start from CF_OPEN_OPTIONS_INIT");
    if (!device || !session || (!options.path && !options.bytes && options.byte_count)) {
        if (!options.path && options.release) options.release(options.context);
        return cf_fail(CF_ERR_ARGUMENT, "session_open: an argument is NULL");
    }
    cf_onnx_source *source;
    CF_TRY(options.path ? cf_source_open(device, options.path, &source)
                        : cf_source_borrow((cf_bytes){options.bytes, options.byte_count},
                                           options.release, options.context, &source));
    return open_source(device, source, &options, session);
}

cf_status cf_session_open(cf_device *device, const char *path, cf_session **session) {
    if (session) *session = NULL;
    if (!path) return cf_fail(CF_ERR_ARGUMENT, "session_open: an argument is NULL");
    cf_open_options options = {sizeof options, .path = path};
    return cf_session_open_with(device, &options, session);
}

cf_status cf_session_open_memory(cf_device *device, const void *bytes, size_t size,
                                 cf_release_fn release, void *context, cf_session **session) {
    cf_open_options options = {sizeof options, .bytes = bytes, .byte_count = size,
                               .release = release, .context = context};
    return cf_session_open_with(device, &options, session);
}

void cf_session_close(cf_session *session) {
    if (!session) return;
    cf_plan_cache_clear(&session->plans);
    cf_free(session->inferred);
    cf_model_free(&session->model);
    cf_free(session);
    cf_trim_memory();
}

cf_status cf_session_file(const cf_session *session, size_t index, const char **path,
                          uint64_t *digest) {
    if (!session || !path || !digest)
        return cf_fail(CF_ERR_ARGUMENT, "session_file: an argument is NULL");
    const cf_file_list *files = &session->model.files;
    const cf_onnx_source *file = index < files->count ? files->at[index] : NULL;
    if (!(*path = file ? file->path : NULL)) return CF_OK;
    CF_TRY(cf_source_check(file));
    *digest = file->kind == CF_SOURCE_MAPPED ? cf_digest_of(file->bytes) : file->digest;
    return CF_OK;
}

cf_device *cf_session_device(const cf_session *session) {
    return session ? session->model.device : NULL;
}

size_t cf_session_input_count(const cf_session *session) {
    return session ? (size_t)session->model.graph->input_count : 0;
}

size_t cf_session_output_count(const cf_session *session) {
    return session ? (size_t)session->model.graph->output_count : 0;
}

const cf_port *cf_session_input(const cf_session *session, size_t index) {
    return index < cf_session_input_count(session) ? &session->model.graph->inputs[index] : NULL;
}

const cf_port *cf_session_output(const cf_session *session, size_t index) {
    return index < cf_session_output_count(session) ? &session->model.graph->outputs[index] : NULL;
}

const char *cf_session_info(const cf_session *session, const char *field) {
    for (int i = 0; session && field && i < session->model.info_count; i++)
        if (strcmp(session->model.info[i].key, field) == 0) return session->model.info[i].value;
    return NULL;
}

bool cf_session_metadata(const cf_session *session, size_t index, const char **key,
                         const char **value) {
    if (!session || index >= (size_t)session->model.metadata_count) return false;
    if (key) *key = session->model.metadata[index].key;
    if (value) *value = session->model.metadata[index].value;
    return true;
}

typedef void (*node_visitor)(void *context, const char *name, const char *op);

/* Recurses at most CF_ONNX_MOST_DEPTH deep. */
static void visit_graph(const cf_onnx_graph *graph, node_visitor visit, void *context) {
    for (const cf_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        visit(context, node->label, node->op);
        for (int i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].type == 'g')
                visit_graph(node->attributes[i].graph, visit, context);
    }
}

void cf_session_visit_nodes(const cf_session *session, node_visitor visit, void *context) {
    if (session && visit) visit_graph(session->model.graph, visit, context);
}
