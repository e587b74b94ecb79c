/* Calling a function. */
#include "core/error.h"
#include "core/memory.h"
#include "ops/function.h"

cf_status cf_run_function(const cf_function *function, const void *const *inputs,
                          void *const *outputs) {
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
    return cf_run_over_inputs(function, inputs, outputs);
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

static cf_status check_donation(const cf_function *function, cf_tensor *const *inputs,
                                const int *takes_over, int output) {
    const int input = takes_over[output];
    if (input < 0 || input >= function->input_count)
        return cf_fail(CF_ERR_ARGUMENT, "call: output %d cannot take over input %d, of %d", output,
                       input, function->input_count);
    const cf_signature *wanted = &function->outputs[output];
    cf_tensor *donated = inputs[input];
    if (donated->dtype != wanted->dtype || !cf_dims_equal(donated->shape, wanted->shape))
        return cf_fail(CF_ERR_ARGUMENT, "call: output %d is %s, and cannot take over input %d, %s",
                       output, cf_describe_shape(wanted->dtype, wanted->shape).text, input,
                       cf_describe(donated).text);
    if (!donated->device ||
        cf_tensor_buffer(donated)->flags & (CF_BORROW_WEIGHT | CF_BORROW_MAPPED))
        return cf_fail(CF_ERR_ARGUMENT,
                       "call: input %d is a weight or a bare number, and cannot be donated", input);
    for (int i = 0; i < output; i++)
        if (takes_over[i] >= 0 && inputs[takes_over[i]] == donated)
            return cf_fail(CF_ERR_ARGUMENT, "call: outputs %d and %d take over the same tensor", i,
                           output);
    return CF_OK;
}

/* `made` is zeroed, and apart from `inputs`. */
static cf_status call(const cf_function *function, cf_tensor *const *inputs, const int *takes_over,
                      cf_tensor **made, void **data) {
    void **output_data = data + function->input_count;
    CF_TRY(read_inputs(function, inputs, data));
    for (int i = 0; i < function->output_count; i++) {
        if (!takes_over || takes_over[i] == -1) {
            CF_TRY(make_output(function, i, &made[i], &output_data[i]));
            continue;
        }
        CF_TRY(check_donation(function, inputs, takes_over, i));
        made[i] = cf_retain(inputs[takes_over[i]]);
        output_data[i] = data[takes_over[i]];
    }
    CF_TRY((takes_over ? cf_run_over_inputs : cf_run_function)(function, (const void *const *)data,
                                                               output_data));
    return cf_scope_reserve((size_t)function->output_count);
}

cf_status cf_function_call_donating(const cf_function *function, cf_tensor *const *inputs,
                                    const int *takes_over, cf_tensor **outputs) {
    CF_TRY(check_lists(function, inputs, outputs));
    enum { FEW = 16 };
    size_t count = (size_t)function->input_count + (size_t)function->output_count;
    void *few[FEW], **data = count <= FEW ? few : cf_calloc(count, sizeof *data);
    cf_tensor *few_made[FEW] = {0};
    cf_tensor **made = count <= FEW ? few_made : cf_calloc(count, sizeof *made);
    cf_status status =
        data && made ? call(function, inputs, takes_over, made, data) : CF_ERR_MEMORY;
    for (int i = 0; i < function->output_count; i++) { /* Only now: the two lists may be one. */
        if (status != CF_OK && made) cf_release(made[i]);
        outputs[i] = status == CF_OK ? cf_scope_adopt(made[i]) : NULL;
    }
    if (count > FEW) {
        cf_free(data);
        cf_free(made);
    }
    return status;
}

cf_status cf_function_call(const cf_function *function, cf_tensor *const *inputs,
                           cf_tensor **outputs) {
    return cf_function_call_donating(function, inputs, NULL, outputs);
}
