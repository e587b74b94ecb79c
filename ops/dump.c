/* Dumps of functions and of lazy tensors. */
#include "dump/dump.h"

#include "core/error.h"
#include "core/memory.h"
#include "ops/function.h"

static cf_status begin(const cf_dump_options *given, cf_dump_options *options, char **text) {
    if (!text) return cf_fail(CF_ERR_ARGUMENT, "dump: the result pointer is NULL");
    *text = NULL;
    return cf_dump_read_options(given, options);
}

cf_status cf_function_dump(const cf_function *function, cf_tensor *const *inputs,
                           const cf_dump_options *given, char **text) {
    cf_dump_options options;
    CF_TRY(begin(given, &options, text));
    if (!function) return cf_fail(CF_ERR_ARGUMENT, "dump: the function is NULL");
    int needed = options.profile_seconds > 0 ? function->input_count : 0;
    if (needed && !inputs)
        return cf_fail(CF_ERR_PLACEHOLDER,
                       "dump: a profile runs the plan, so it needs values for the placeholders");
    const cf_program *program = cf_compiled_plain(function->compiled);
    if (!program) return CF_ERR_MEMORY;
    void **data = cf_calloc((size_t)needed + 1, sizeof *data);
    cf_status status = data ? CF_OK : CF_ERR_MEMORY;
    for (int i = 0; i < needed && status == CF_OK; i++)
        status = cf_function_input(function, i, inputs[i], &data[i]);
    cf_frame frame = cf_function_frame(function, (const void *const *)data, NULL);
    if (status == CF_OK) status = cf_dump_program(program, &frame, &options, text);
    cf_free(data);
    return status;
}

/* A function whose inputs are whatever placeholders the tensors depend on. */
static cf_status function_of(cf_tensor *const *tensors, size_t count, cf_function **function) {
    cf_device *device = NULL;
    CF_TRY(cf_common_device("dump", tensors, count, &device));
    if (!device) return cf_fail(CF_ERR_DEVICE, "dump: none of the tensors is on a device");
    cf_snapshot snapshot;
    CF_TRY(cf_snapshot_take(tensors, count, &device->settings, &snapshot));
    cf_tensor **placeholders = cf_calloc(snapshot.count, sizeof *placeholders);
    size_t found = 0;
    for (size_t n = 0; placeholders && n < snapshot.count; n++)
        if (snapshot.nodes[n].tensor->op == CF_OP_PLACEHOLDER)
            placeholders[found++] = snapshot.nodes[n].tensor;
    cf_status status = placeholders
                           ? cf_function_build(placeholders, found, tensors, count, false, function)
                           : CF_ERR_MEMORY;
    cf_free(placeholders);
    cf_snapshot_free(&snapshot);
    return status;
}

cf_status cf_dump(cf_tensor *const *tensors, size_t count, const cf_dump_options *given,
                  char **text) {
    cf_dump_options options;
    cf_function *function = NULL;
    CF_TRY(begin(given, &options, text));
    CF_TRY(function_of(tensors, count, &function));
    cf_status status = cf_function_dump(function, NULL, &options, text);
    cf_function_release(function);
    return status;
}
