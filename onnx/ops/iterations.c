#include "onnx/ops/iterations.h"

#include "core/cancel.h"
#include "core/memory.h"
#include "core/nest.h"
#include "onnx/limits.h"
#include "onnx/ops/sequence.h"

/* What one output of the body has given so far. */
struct cf_pile {
    cf_tensor **items; /* Retained. */
    size_t count, room;
    cf_input_set sources;
};

bool cf_iterations_begin(cf_iterations *iterations, cf_import *node, const cf_onnx_graph *body,
                         int carried) {
    cf_recorder *recorder = node->recorder;
    *iterations = (cf_iterations){.node = node,
                                  .body = body,
                                  .ports = body->outputs,
                                  .carried = carried,
                                  .outer_arena = recorder->arena};
    iterations->values = cf_scratch(node, (size_t)body->output_count, sizeof *iterations->values);
    iterations->piles = cf_scratch(node, (size_t)body->output_count, sizeof *iterations->piles);
    if (cf_import_failed(node)) return false;
    recorder->arena = &iterations->arenas[0];
    recorder->labelled = NULL;
    iterations->scope = cf_scope_open();
    return true;
}

void cf_iterations_bind(cf_iterations *iterations, int input, cf_onnx_value *value) {
    iterations->node->recorder->slots[iterations->body->inputs[input].slot] = value;
}

/* Gives a retained tensor to the open scope. */
static void adopt(cf_import *node, cf_tensor *tensor) {
    cf_import_check(node, cf_tensor_status(cf_scope_return(cf_scope_open(), tensor)));
    cf_release(tensor);
}

/* Ends the iteration's arena and scope, and moves the carried values on to the arena `next` and to
 * a new scope, or with `last` to the enclosing one. */
static void move_on(cf_iterations *iterations, cf_arena *next, bool last) {
    cf_import *node = iterations->node;
    cf_recorder *recorder = node->recorder;
    int moved = 0;
    for (; moved < iterations->carried && !cf_import_failed(node); moved++) {
        cf_onnx_value *copy = cf_value_copy(next, iterations->values[moved]);
        if (!cf_import_check(node, copy ? CF_OK : CF_ERR_MEMORY)) break;
        if (copy->tensor) cf_retain(copy->tensor);
        iterations->values[moved] = copy;
    }
    cf_scope_close(iterations->scope);
    cf_arena_free(recorder->arena);
    recorder->arena = next;
    recorder->labelled = NULL;
    if (!last) iterations->scope = cf_scope_open();
    for (int i = 0; i < moved; i++)
        if (iterations->values[i]->tensor) adopt(node, iterations->values[i]->tensor);
}

static void gather(cf_import *node, struct cf_pile *pile, cf_onnx_value *value) {
    if (value->kind != CF_VALUE_TENSOR) cf_refuse(node, CF_ERR_DTYPE, "it can gather only tensors");
    cf_tensor *item = cf_value_tensor(node, value);
    if (!cf_count_item_bytes(node, 1, CF_EVALUATED_ITEM_BYTES) ||
        !cf_import_check(node, cf_reserve(&pile->items, &pile->room, pile->count + 1, sizeof item)))
        return;
    pile->items[pile->count++] = cf_retain(item);
    pile->sources |= value->sources;
}

/* Evaluates what the iteration gave, or else counts it against a limit: the graph must not grow for
 * ever. */
static void bound_the_graph(cf_iterations *iterations) {
    cf_import *node = iterations->node;
    cf_recorder *recorder = node->recorder;
    if (recorder->mode == CF_RECORD_PLAN || recorder->in_loop_step) {
        if (++recorder->unevaluated_iterations > CF_MOST_PLANNED_ITERATIONS ||
            recorder->recorded_nodes > CF_MOST_PLANNED_NODES)
            cf_give_up_plan(node, "the loop is long");
        return;
    }
    bool symbolic = false;
    for (int i = 0; i < iterations->body->output_count; i++)
        symbolic |= cf_tensor_is_symbolic(iterations->values[i]->tensor);
    if (symbolic && ++recorder->unevaluated_iterations > CF_ONNX_MOST_SYMBOLIC_ITERATIONS)
        cf_refuse(node, CF_ERR_LIMIT, "on placeholders, loops may take %d iterations at most",
                  CF_ONNX_MOST_SYMBOLIC_ITERATIONS);
    cf_settle(node, iterations->values, iterations->body->output_count);
}

static bool record_body(const cf_iterations *iterations) {
    cf_nest nest = cf_current_nest();
    nest.known_offset += (uint64_t)iterations->count * cf_seed_stride(++nest.depth);
    const cf_nest outer = cf_nest_swap(nest);
    bool recorded = cf_record_subgraph(iterations->node, iterations->body);
    cf_nest_swap(outer);
    return recorded;
}

void cf_iterations_take(cf_iterations *iterations) {
    cf_import *node = iterations->node;
    size_t item_bytes = node->recorder->item_bytes;
    if (!cf_import_check(node, cf_check_cancelled()) || !record_body(iterations)) return;
    node->recorder->item_bytes = item_bytes; /* The iteration's own sequences end with it. */
    for (int i = 0; i < iterations->body->output_count; i++)
        iterations->values[i] = node->recorder->slots[iterations->body->outputs[i].slot];
    bound_the_graph(iterations);
    for (int i = iterations->carried; i < iterations->body->output_count; i++)
        gather(node, &iterations->piles[i], iterations->values[i]);
    move_on(iterations, &iterations->arenas[++iterations->count % 2], false);
}

static bool declares_items(const cf_iterations *iterations) {
    for (int i = iterations->carried; i < iterations->body->output_count; i++) {
        const cf_port *port = &iterations->body->outputs[i];
        if (!port->has_dtype || !port->has_shape || port->shape.count == 0) return false;
        for (int axis = 0; axis < port->shape.count; axis++)
            if (port->shape.at[axis] < 0) return false;
    }
    return true;
}

static const cf_port *rehearse(cf_iterations *iterations) {
    cf_import *node = iterations->node;
    const cf_onnx_graph *body = iterations->body;
    if (cf_import_failed(node) || declares_items(iterations)) return body->outputs;
    /* As for a plan, inner loops are short and settle nothing. A failure stays in the copy. */
    cf_recorder trial = *node->recorder;
    trial.mode = CF_RECORD_PLAN;
    trial.interceptor = NULL;
    bool recorded = cf_record_subgraph(&(cf_import){&trial, node->node, 0}, body);
    node->recorder->labelled = NULL;
    if (trial.status == CF_ERR_CANCELLED) node->recorder->status = trial.status;
    if (!recorded) return body->outputs;
    cf_port *ports = CF_NEW(iterations->outer_arena, cf_port, body->output_count);
    for (int i = 0; ports && i < body->output_count; i++) {
        const cf_onnx_value *value = trial.slots[body->outputs[i].slot];
        ports[i] = (cf_port){
            .dtype = value->dtype, .shape = value->shape, .has_dtype = true, .has_shape = true};
        if (!value->shape.count) continue;
        ports[i].shape.at = cf_arena_copy(iterations->outer_arena, value->shape.at,
                                          (size_t)value->shape.count, sizeof(int64_t));
        if (!ports[i].shape.at) ports = NULL;
    }
    return cf_import_check(node, ports ? CF_OK : CF_ERR_MEMORY) ? ports : body->outputs;
}

void cf_iterations_rehearse(cf_iterations *iterations) { iterations->ports = rehearse(iterations); }

static cf_onnx_value *sequence_of(cf_import *node, const struct cf_pile *pile,
                                  const cf_port *port) {
    cf_dtype dtype = pile->count       ? cf_tensor_dtype(pile->items[0])
                     : port->has_dtype ? port->dtype
                                       : CF_F32;
    cf_onnx_value *sequence = cf_tensor_value(node, cf_sequence(dtype, pile->items, pile->count));
    if (sequence) sequence->sources = pile->sources;
    return sequence;
}

bool cf_iterations_end(cf_iterations *iterations) {
    move_on(iterations, iterations->outer_arena, true);
    for (int i = iterations->carried; i < iterations->body->output_count; i++) {
        struct cf_pile *pile = &iterations->piles[i];
        iterations->values[i] = sequence_of(iterations->node, pile, &iterations->ports[i]);
        for (size_t j = 0; j < pile->count; j++)
            cf_release(pile->items[j]);
        cf_free(pile->items);
    }
    return !cf_import_failed(iterations->node);
}
