/* Recording a loop's body again and again, where loop_step.h will not do. Memory is bounded: each
 * iteration has its own arena and scope, and only what the body gives outlives it.
 *
 *     cf_iterations_begin(&iterations, ...);
 *     while (there is more && !cf_import_failed(node)) {
 *         cf_iterations_bind(&iterations, ...);
 *         cf_iterations_take(&iterations);
 *     }
 *     cf_iterations_end(&iterations);
 *
 * The body's first outputs are carried into the next iteration, and the rest are gathered. */
#ifndef CF_ONNX_OPS_ITERATIONS_H
#define CF_ONNX_OPS_ITERATIONS_H

#include "onnx/recorder.h"

/* A plan lays such iterations end to end. Past this many, or once the plan has so many nodes,
 * recording at each run is cheaper, since the engine then plans one iteration for them all. */
enum { CF_MOST_PLANNED_ITERATIONS = 128, CF_MOST_PLANNED_NODES = 1 << 17 };

typedef struct {
    cf_import *node;
    const cf_onnx_graph *body;
    int64_t count; /* Of the iterations taken. */
    /* A value for each of the body's outputs. The caller sets the first `carried`, before the first
     * iteration. At the end those are the last iteration's, and each of the rest is a sequence. */
    cf_onnx_value **values;
    int carried;
    const cf_port *ports; /* What is known of the body's outputs before any iteration. */

    struct cf_pile *piles;
    cf_arena arenas[2], *outer_arena;
    cf_scope *scope;
} cf_iterations;

/* If this fails, the node has failed and there is nothing to end. */
bool cf_iterations_begin(cf_iterations *iterations, cf_import *node, const cf_onnx_graph *body,
                         int carried);
void cf_iterations_bind(cf_iterations *iterations, int input, cf_onnx_value *value);
void cf_iterations_take(cf_iterations *iterations);
/* For a loop of no iterations, once the body's inputs are bound: records it, only to learn the
 * shape and the dtype of each output. If it cannot be recorded, the declared ones stay. */
void cf_iterations_rehearse(cf_iterations *iterations);
/* False if the node has failed. */
bool cf_iterations_end(cf_iterations *iterations);

#endif
