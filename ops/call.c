/* Calling a function. */
#include "core/error.h"
#include "core/memory.h"
#include "ops/function.h"

static cf_status run(const cf_function *function, const void *const *inputs, void *const *outputs) {
    cf_frame frame = cf_function_frame(function, inputs, outputs);
    bool needs_room;
    CF_TRY(cf_compiled_run(function->compiled, &frame, &needs_room));
    return needs_room ? cf_compiled_run_roomy(function->compiled, &frame) : CF_OK;
}

static cf_status check_lists(const cf_function *function, const void *inputs, const void *outputs) {
    if (function && (inputs || !function->input_count) && (outputs || !function->output_count))
        return CF_OK;
    return cf_fail(CF_ERR_ARGUMENT, "call: the function, its inputs or its outputs are NULL");
}

cf_status cf_function_run(const cf_function *function, const void *const *inputs,
                          void *const *outputs) {
    CF_TRY(check_lists(function, inputs, outputs));
    for (int i = 0; i < function->input_count; i++)
        if (!inputs[i] && function->inputs[i].bytes)
            return cf_fail(CF_ERR_ARGUMENT, "call: input %d is NULL", i);
    for (int i = 0; i < function->output_count; i++)
        if (!outputs[i] && function->outputs[i].bytes)
            return cf_fail(CF_ERR_ARGUMENT, "call: output %d is NULL", i);
    return run(function, inputs, outputs);
}

cf_status cf_function_input(const cf_function *function, int index, cf_tensor *tensor,
                            void **data) {
    const cf_signature *wanted = &function->inputs[index];
    CF_TRY(cf_tensor_status(tensor));
    if (tensor->dtype != wanted->dtype || !cf_dims_equal(tensor->shape, wanted->shape))
        return cf_fail(tensor->dtype != wanted->dtype ? CF_ERR_DTYPE : CF_ERR_SHAPE,
                       "call: input %d is %s, and the function takes %s", index,
                       cf_describe(tensor).text,
                       cf_describe_shape(wanted->dtype, wanted->shape).text);
    if (tensor->device && tensor->device != function->device)
        return cf_fail(CF_ERR_DEVICE, "call: input %d is on another device; use cf_to_device",
                       index);
    return cf_data(tensor, (const void **)data);
}

static cf_status make_output(const cf_function *function, int index, cf_tensor **tensor,
                             void **data) {
    const cf_signature *wanted = &function->outputs[index];
    cf_buffer *buffer = cf_buffer_new(function->device, wanted->bytes);
    if (!buffer) return CF_ERR_MEMORY;
    *tensor = cf_node_new(&(cf_recipe){.op = CF_OP_DATA,
                                       .dtype = wanted->dtype,
                                       .shape = wanted->shape,
                                       .device = function->device});
    if (!*tensor) {
        cf_buffer_release(buffer);
        return CF_ERR_MEMORY;
    }
    atomic_init(&(*tensor)->buffer, buffer);
    *data = buffer->data;
    return CF_OK;
}

static cf_status read_inputs(const cf_function *function, cf_tensor *const *inputs, void **data) {
    for (int i = 0; i < function->input_count; i++)
        CF_TRY(cf_function_input(function, i, inputs[i], &data[i]));
    return CF_OK;
}

static cf_status call(const cf_function *function, cf_tensor **outputs, void **data) {
    void **output_data = data + function->input_count;
    for (int i = 0; i < function->output_count; i++)
        CF_TRY(make_output(function, i, &outputs[i], &output_data[i]));
    CF_TRY(run(function, (const void *const *)data, output_data));
    return cf_scope_reserve((size_t)function->output_count);
}

cf_status cf_function_call(const cf_function *function, cf_tensor *const *inputs,
                           cf_tensor **outputs) {
    CF_TRY(check_lists(function, inputs, outputs));
    enum { FEW = 16 };
    size_t count = (size_t)function->input_count + (size_t)function->output_count;
    void *few[FEW], **data = count <= FEW ? few : cf_calloc(count, sizeof *data);
    cf_status status = data ? read_inputs(function, inputs, data) : CF_ERR_MEMORY;
    for (int i = 0; i < function->output_count; i++)
        outputs[i] = NULL; /* Only now, since the two lists may be one. */
    if (status == CF_OK) status = call(function, outputs, data);
    for (int i = 0; i < function->output_count; i++) {
        if (status != CF_OK) cf_release(outputs[i]);
        outputs[i] = status == CF_OK ? cf_scope_adopt(outputs[i]) : NULL;
    }
    if (data != few) cf_free(data);
    return status;
}
