/* A graph as recorded, and its program. It holds no values, so evaluations share one by structure.
 *
 * Under headroom there may be two programs. The plain one is that of exact precision, and is right
 * as long as nothing overflows f16. The roomy one always is, and moves twice the bytes. Each is
 * made when it is first needed. */
#ifndef CF_OPS_COMPILED_H
#define CF_OPS_COMPILED_H

#include "exec/program.h"
#include "graph/snapshot.h"

typedef struct {
    atomic_int_least64_t refs;
    cf_arena arena;
    cf_graph graph;
    cf_settings settings;
    bool may_overflow; /* A node with headroom rounds to f16. */
    cf_graph roomy_graph;
    _Atomic(cf_program *) plain, roomy;
    atomic_bool dumped; /* Into the folder of CASTFUSE_DUMP. */
} cf_compiled;

/* The graph alone, for the caller to adjust and then give to cf_compiled_plan. NULL on failure. */
cf_compiled *cf_compiled_new(const cf_snapshot *snapshot);
void cf_compiled_release(cf_compiled *compiled);

/* Makes the program that a run on `device` will start with. With `keeps_overflow`, the roomy one
 * gives each output that cf_node_has_headroom once more, after all the others and as f32. */
cf_status cf_compiled_plan(cf_compiled *compiled, const cf_device *device,
                           const cf_settings *settings, bool keeps_overflow);

/* The plain program, which dumps show. NULL on failure. */
const cf_program *cf_compiled_plain(cf_compiled *compiled);

/* The memory that its graphs and programs take by now. */
size_t cf_compiled_bytes(const cf_compiled *compiled);

/* Runs the plain program, unless it might be wrong. Then it sets *needs_room instead, the outputs
 * hold anything, and the caller goes on to cf_compiled_run_roomy. */
cf_status cf_compiled_run(cf_compiled *compiled, const cf_frame *frame, bool *needs_room);
cf_status cf_compiled_run_roomy(cf_compiled *compiled, const cf_frame *frame);

#endif
