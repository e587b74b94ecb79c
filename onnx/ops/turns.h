/* Recording a loop's body again and again, in bounded memory: each turn has its own arena and
 * scope, and only what the body gives outlives it.
 *
 *     cf_turns_begin(&turns, ...);
 *     while (there is more && !cf_import_failed(node)) {
 *         cf_turns_bind(&turns, ...);
 *         cf_turns_take(&turns);
 *     }
 *     cf_turns_end(&turns);
 *
 * The body's first outputs are carried into the next turn, and the rest are gathered. */
#ifndef CF_ONNX_OPS_TURNS_H
#define CF_ONNX_OPS_TURNS_H

#include "onnx/recorder.h"

typedef struct {
    cf_import *node;
    const cf_onnx_graph *body;
    int64_t count; /* Of the turns taken. */
    /* A value for each of the body's outputs. The caller sets the first `carried`, before the first
     * turn. At the end those are the last turn's, and each of the rest is a sequence. */
    cf_onnx_value **values;
    int carried;

    struct cf_pile *piles;
    cf_arena arenas[2], *outer_arena;
    cf_scope *scope;
} cf_turns;

/* If this fails, the node has failed and there is nothing to end. */
bool cf_turns_begin(cf_turns *turns, cf_import *node, const cf_onnx_graph *body, int carried);
void cf_turns_bind(cf_turns *turns, int input, cf_onnx_value *value);
void cf_turns_take(cf_turns *turns);
/* False if the node has failed. */
bool cf_turns_end(cf_turns *turns);

#endif
