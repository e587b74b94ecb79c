/* A fused loop only knows that something in it failed. To say what, the graph runs again with
 * fusion off, where each step is one op, in the recorded order. That makes the error the same one
 * whatever was fused, and costs a run that succeeds nothing. */
#include "core/error.h"
#include "core/float_mode.h"
#include "core/numeral.h"
#include "exec/program.h"

#include <inttypes.h>
#include <string.h>

static cf_dtype widest_of_kind(cf_dtype dtype) {
    return cf_is_float(dtype) ? CF_F64 : cf_dtype_has(dtype, CF_HAS_SIGN) ? CF_I64 : CF_U64;
}

/* The graph up to a failing op, with two outputs: where it fails, and its first operand, widened.
 */
static cf_status make_probe(const cf_graph *graph, int failing, cf_arena *arena, cf_graph *probe) {
    cf_node *nodes = CF_NEW(arena, cf_node, failing + 2);
    int *outputs = cf_arena_copy(arena, (int[]){failing, failing + 1}, 2, sizeof(int));
    int64_t *dtype =
        cf_arena_copy(arena, &(int64_t){graph->nodes[failing].dtype}, 1, sizeof *dtype);
    if (!nodes || !outputs || !dtype) return CF_ERR_MEMORY;
    memcpy(nodes, graph->nodes, (size_t)(failing + 1) * sizeof *nodes);
    cf_node *mask = &nodes[failing];
    const cf_node *operand = &nodes[mask->in[0]];
    nodes[failing + 1] = (cf_node){.op = CF_OP_CAST,
                                   .dtype = (uint8_t)widest_of_kind(operand->dtype),
                                   .input_count = 1,
                                   .in = mask->in,
                                   .shape = operand->shape,
                                   .size = operand->size,
                                   .slot = -1};
    mask->probe = true;
    mask->dtype = CF_BOOL;
    mask->attrs = cf_dims_of(dtype, 1);
    for (int n = 0; n < failing + 2; n++)
        nodes[n].origin = n;
    *probe = (cf_graph){nodes, failing + 2, outputs, 2, 0};
    return CF_OK;
}

static cf_status describe(const cf_graph *graph, int failing, const char *mask,
                          const void *values) {
    const cf_node *node = &graph->nodes[failing];
    const char *name = cf_ops[node->op].name, *first = memchr(mask, 1, (size_t)node->size);
    int64_t index = first ? first - mask : 0;
    if (node->op != CF_OP_CAST)
        return cf_fail(CF_ERR_VALUE, "%s: %s at index %" PRId64 " of %s", name,
                       node->op == CF_OP_POW ? "0 to a negative power" : "integer division by zero",
                       index, cf_describe_shape(node->dtype, node->shape).text);
    cf_dtype from = graph->nodes[node->in[0]].dtype, wide = widest_of_kind(from);
    cf_numeral value = cf_numeral_of(cf_number_load(wide, (const uint64_t *)values + index),
                                     from == CF_F64 ? CF_F64 : CF_F32);
    return cf_fail(CF_ERR_VALUE,
                   "checked cast: the %s value %s at index %" PRId64 " does not fit %s",
                   cf_dtype_name(from), value.text, index, cf_dtype_name(node->dtype));
}

static cf_status locate_fault(const cf_plan *unfused, cf_frame frame, int failing) {
    cf_settings settings = unfused->settings;
    settings.precision = CF_PRECISION_EXACT; /* The planned graph has its precision built in. */
    cf_arena arena = {0};
    cf_graph probe;
    cf_program program = {0};
    cf_status status = make_probe(&unfused->graph, failing, &arena, &probe);
    if (status == CF_OK) status = cf_program_init(&program, &probe, &settings);
    cf_buffer *buffers[2] = {0};
    void *outputs[2] = {0};
    for (int i = 0; i < 2 && status == CF_OK; i++) {
        buffers[i] = cf_buffer_new(frame.device, (size_t)cf_node_bytes(&probe.nodes[failing + i]));
        if (buffers[i])
            outputs[i] = buffers[i]->data;
        else
            status = CF_ERR_MEMORY;
    }
    frame.outputs = outputs;
    int step;
    if (status == CF_OK) status = cf_program_run_steps(&program, &frame, &step);
    if (status == CF_OK) status = describe(&unfused->graph, failing, outputs[0], outputs[1]);
    cf_buffer_release(buffers[0]);
    cf_buffer_release(buffers[1]);
    cf_program_free(&program);
    cf_arena_free(&arena);
    return status;
}

cf_status cf_name_fault(const cf_plan *unfused, cf_frame frame, int failed_step) {
    const cf_step *step = &unfused->steps[failed_step];
    cf_status status =
        step->kind == CF_STEP_KERNEL ? locate_fault(unfused, frame, step->root) : CF_ERR_VALUE;
    const cf_text *label = frame.labels[unfused->graph.nodes[step->root].origin];
    return label ? cf_fail(status, "node '%s': %s", label->chars, cf_last_error()) : status;
}

static cf_status explain_error(const cf_plan *plan, cf_frame frame) {
    cf_settings settings = plan->settings;
    settings.fusion = false;
    frame.seconds = NULL;
    frame.names_faults = true;
    cf_program unfused;
    CF_TRY(cf_program_init(&unfused, plan->recorded, &settings));
    int failed = -1;
    cf_status status = cf_program_run_steps(&unfused, &frame, &failed);
    if (status == CF_ERR_VALUE) {
        status = cf_name_fault(unfused.plan, frame, failed);
    } else if (status == CF_OK) {
        status = cf_fail(CF_ERR_VALUE, "an op failed on a value that was gone when it was looked "
                                       "for: an input changed during the run");
    }
    cf_program_free(&unfused);
    return status;
}

cf_status cf_program_run(const cf_program *program, const cf_frame *frame) {
    cf_float_mode saved = cf_float_mode_enter();
    int failed;
    cf_status status = cf_program_run_steps(program, frame, &failed);
    /* Unfused, the graph may need far more memory, and the error is still in its values. */
    if (status == CF_ERR_VALUE && (status = explain_error(program->plan, *frame)) == CF_ERR_MEMORY)
        status = cf_fail(CF_ERR_VALUE, "an op failed on a value, and finding which failed too: %s",
                         cf_last_error());
    cf_float_mode_leave(saved);
    return status;
}

cf_status cf_program_run_until_overflow(const cf_program *program, const cf_frame *frame) {
    cf_frame watched = *frame;
    watched.overflow_faults = true;
    cf_float_mode saved = cf_float_mode_enter();
    int failed;
    cf_status status = cf_program_run_steps(program, &watched, &failed);
    cf_float_mode_leave(saved);
    return status;
}
