#include "ops/compiled.h"

#include "core/error.h"
#include "core/memory.h"
#include "core/refs.h"
#include "exec/overflow.h"

cf_compiled *cf_compiled_new(const cf_snapshot *snapshot) {
    cf_compiled *compiled = cf_calloc(1, sizeof *compiled);
    if (!compiled) return NULL;
    atomic_init(&compiled->refs, 1);
    if (cf_snapshot_graph(snapshot, &compiled->arena, &compiled->graph) == CF_OK) return compiled;
    cf_compiled_release(compiled);
    return NULL;
}

static void free_program(cf_program *program) {
    if (program) cf_program_free(program);
    cf_free(program);
}

void cf_compiled_release(cf_compiled *compiled) {
    if (!compiled || !cf_refs_drop(&compiled->refs)) return;
    free_program(compiled->plain);
    free_program(compiled->roomy);
    cf_arena_free(&compiled->arena);
    cf_free(compiled);
}

/* Threads may race to make it, and then all take the first that is done. */
static const cf_program *program_of(cf_compiled *compiled, bool roomy) {
    _Atomic(cf_program *) *place = roomy ? &compiled->roomy : &compiled->plain;
    cf_program *kept = atomic_load(place);
    if (kept) return kept;
    cf_settings settings = compiled->settings;
    if (settings.precision != CF_PRECISION_WIDE)
        settings.precision = roomy ? CF_PRECISION_HEADROOM : CF_PRECISION_EXACT;
    cf_program *made = cf_malloc(sizeof *made);
    if (!made || cf_program_init(made, roomy ? &compiled->roomy_graph : &compiled->graph,
                                 &settings) != CF_OK) {
        cf_free(made);
        return NULL;
    }
    if (atomic_compare_exchange_strong(place, &kept, made)) return made;
    free_program(made);
    return kept;
}

const cf_program *cf_compiled_plain(cf_compiled *compiled) { return program_of(compiled, false); }

/* A model that overflowed once mostly does so at every run, and in the plan of every shape. */
static bool starts_roomy(const cf_compiled *compiled, const cf_device *device) {
    return compiled->may_overflow &&
           (atomic_load_explicit(&device->needs_headroom, memory_order_relaxed) ||
            !cf_loops_flag_overflow(&compiled->settings));
}

static cf_status repeat_outputs(cf_graph *graph, cf_arena *arena) {
    int count = graph->output_count, *outputs = CF_NEW(arena, int, 2 * count);
    if (!outputs) return CF_ERR_MEMORY;
    for (int i = 0; i < count; i++) {
        outputs[i] = graph->outputs[i];
        if (cf_node_has_headroom(&graph->nodes[outputs[i]]))
            outputs[count + graph->carried_outputs++] = outputs[i];
    }
    graph->outputs = outputs;
    graph->output_count += graph->carried_outputs;
    return CF_OK;
}

cf_status cf_compiled_plan(cf_compiled *compiled, const cf_device *device,
                           const cf_settings *settings, bool keeps_overflow) {
    const cf_graph *graph = &compiled->graph;
    compiled->settings = *settings;
    compiled->may_overflow =
        settings->precision != CF_PRECISION_WIDE && cf_graph_may_overflow(graph);
    compiled->roomy_graph = *graph;
    if (compiled->may_overflow && keeps_overflow)
        CF_TRY(repeat_outputs(&compiled->roomy_graph, &compiled->arena));
    return program_of(compiled, starts_roomy(compiled, device)) ? CF_OK : CF_ERR_MEMORY;
}

static size_t program_bytes(const cf_program *program) {
    return program ? cf_plan_bytes(program->plan) : 0;
}

size_t cf_compiled_bytes(const cf_compiled *compiled) {
    return compiled->arena.total + program_bytes(compiled->plain) + program_bytes(compiled->roomy);
}

cf_status cf_compiled_run(cf_compiled *compiled, const cf_frame *frame, bool *needs_room) {
    if ((*needs_room = starts_roomy(compiled, frame->device))) return CF_OK;
    const cf_program *program = program_of(compiled, false);
    if (!program) return CF_ERR_MEMORY;
    if (!compiled->may_overflow) return cf_program_run(program, frame);
    /* An error in the values may come from an infinity, so the roomy run decides that too. */
    cf_status status = cf_program_run_until_overflow(program, frame);
    *needs_room = status == CF_ERR_VALUE;
    return *needs_room ? CF_OK : status;
}

cf_status cf_compiled_run_roomy(cf_compiled *compiled, const cf_frame *frame) {
    const cf_program *program = program_of(compiled, true);
    CF_TRY(program ? cf_program_run(program, frame) : CF_ERR_MEMORY);
    if (!atomic_load_explicit(&frame->device->needs_headroom, memory_order_relaxed))
        atomic_store_explicit(&frame->device->needs_headroom, true, memory_order_relaxed);
    return CF_OK;
}
