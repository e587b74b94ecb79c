/* Ops with subgraphs. Only the branch that is taken is recorded, and a loop is recorded once
 * or else an iteration at a time. */
#include "onnx/loader.h"
#include "onnx/ops/iterations.h"
#include "onnx/ops/loop_step.h"
#include "onnx/ops/sequence.h"

#include <inttypes.h>

/* NULL, which fails the node, unless the graph has that many inputs and at least that many outputs.
 */
static const cf_onnx_graph *subgraph(cf_import *node, const char *name, int inputs, int outputs) {
    const cf_onnx_graph *graph = cf_find_attr(node, name)->graph;
    if (graph->input_count != inputs || graph->output_count < outputs)
        cf_refuse(node, CF_ERR_FORMAT, "its %s needs %d inputs and %d outputs, and has %d and %d",
                  name, inputs, outputs, graph->input_count, graph->output_count);
    return cf_import_failed(node) ? NULL : graph;
}

static cf_tensor *give_outputs_of(cf_import *node, const cf_onnx_graph *graph) {
    if (!cf_record_subgraph(node, graph)) return NULL;
    for (int i = 0; i < graph->output_count; i++)
        cf_set_value(node, i, node->recorder->slots[graph->outputs[i].slot]);
    return NULL;
}

static cf_tensor *import_call(cf_import *node) {
    return give_outputs_of(node, node->node->attributes[0].graph);
}

const cf_importer cf_call_importer = {"", 1,           {0, CF_MANY},       CF_MANY,
                                      "", import_call, CF_TAKES_CONTAINERS};

cf_tensor *cf_apply_graph(cf_import *node, const char *name, cf_tensor *x) {
    if (!cf_has_attr(node, name)) return x;
    const cf_onnx_graph *graph = subgraph(node, name, 1, 1);
    if (!graph) return NULL;
    node->recorder->slots[graph->inputs[0].slot] = cf_tensor_value(node, x);
    if (!cf_record_subgraph(node, graph)) return NULL;
    cf_onnx_value *y = node->recorder->slots[graph->outputs[0].slot];
    if (y->kind != CF_VALUE_TENSOR || y->dtype != cf_tensor_dtype(x) ||
        !cf_same_dims(y->shape, cf_tensor_shape(x)))
        return cf_refuse(node, CF_ERR_SHAPE,
                         "its %s must keep the shape and the dtype of its input", name);
    node->sources |= y->sources;
    return cf_value_tensor(node, y);
}

static bool holds(cf_import *node, cf_onnx_value *condition) {
    if (condition->kind != CF_VALUE_TENSOR || condition->dtype != CF_BOOL || condition->size != 1)
        return cf_refuse(node, CF_ERR_DTYPE, "a condition must be one bool, not %s%s",
                         cf_dtype_name(condition->dtype), cf_show_dims(condition->shape).text);
    const int64_t *words = cf_value_words(node, condition);
    return words && words[0];
}

static cf_tensor *import_if(cf_import *node) {
    const char *branch = holds(node, cf_input_value(node, 0)) ? "then_branch" : "else_branch";
    return give_outputs_of(node, subgraph(node, branch, 0, cf_output_count(node)));
}

/* With no iterations there is no item to tell the shape, so that of the port stands in. */
static cf_tensor *stack_of_nothing(cf_import *node, cf_dtype dtype, const cf_port *port,
                                   int64_t axis) {
    int along = port->has_shape ? cf_axis_in(node, axis, port->shape.count + 1) : 0;
    dim_list shape = {0};
    for (int i = 0; i <= port->shape.count; i++)
        append(&shape, i == along ? 0 : cf_max64(port->shape.at[i - (i > along)], 0));
    return cf_zeros(cf_import_device(node), dtype, as_dims(&shape));
}

/* What the body's output `index` gave in each iteration, along a new axis. */
static cf_onnx_value *stacked(const cf_iterations *iterations, int index, int64_t axis,
                              bool backwards) {
    cf_import *node = iterations->node;
    cf_onnx_value *items = iterations->values[index];
    cf_tensor *sequence = cf_value_tensor(node, items);
    cf_tensor *stack = iterations->count
                           ? cf_join_items(node, sequence, axis, true)
                           : stack_of_nothing(node, items->dtype, &iterations->ports[index], axis);
    if (backwards && iterations->count) stack = cf_flip(stack, CF_DIMS(axis));
    cf_onnx_value *value = cf_tensor_value(node, stack);
    if (value) value->sources = items->sources;
    return value;
}

static void bind_loop(cf_iterations *iterations) {
    cf_import *node = iterations->node;
    const cf_port *inputs = iterations->body->inputs;
    cf_onnx_value *counter = cf_host_scalar(node, CF_I64, iterations->count);
    cf_iterations_bind(iterations, 0, cf_as_declared(node, &inputs[0], counter));
    cf_iterations_bind(iterations, 1, cf_as_declared(node, &inputs[1], iterations->values[0]));
    for (int i = 1; i < iterations->carried; i++)
        cf_iterations_bind(iterations, 1 + i, iterations->values[i]);
}

/* The body's condition is carried as its other values are, and comes first. */
static void iterate_loop(cf_import *node, const cf_onnx_loop *loop) {
    const cf_onnx_graph *body = loop->body;
    cf_iterations iterations;
    if (!cf_iterations_begin(&iterations, node, body, loop->carried + 1)) return;
    iterations.values[0] = loop->condition;
    for (int i = 0; i < loop->carried; i++)
        iterations.values[1 + i] = loop->inputs[i];
    while (!cf_import_failed(node) && iterations.count < loop->count &&
           holds(node, iterations.values[0])) {
        bind_loop(&iterations);
        cf_iterations_take(&iterations);
    }
    if (iterations.count == 0 && !cf_import_failed(node)) {
        bind_loop(&iterations);
        cf_iterations_rehearse(&iterations);
    }
    if (!cf_iterations_end(&iterations)) return;
    for (int i = 0; i < cf_output_count(node); i++)
        if (cf_wants_output(node, i))
            cf_set_value(node, i,
                         i < loop->carried ? iterations.values[1 + i]
                                           : stacked(&iterations, 1 + i, 0, false));
}

/* The specification ignores the body's condition if the loop is given none. ONNX Runtime does not,
 * and models are tested on that. */
static cf_tensor *import_loop(cf_import *node) {
    int variables = cf_input_count(node) > 2 ? cf_input_count(node) - 2 : 0;
    cf_onnx_value **inputs = cf_scratch(node, (size_t)variables, sizeof *inputs);
    cf_onnx_loop loop = {.carried = variables, .inputs = inputs};
    loop.body =
        subgraph(node, "body", variables + 2, 1 + (int)cf_max64(variables, cf_output_count(node)));
    loop.count = cf_input_int(node, 0, INT64_MAX);
    loop.condition =
        cf_has_input(node, 1) ? cf_input_value(node, 1) : cf_host_scalar(node, CF_BOOL, true);
    for (int i = 0; inputs && i < variables; i++)
        if (!(inputs[i] = cf_input_value(node, 2 + i)))
            cf_refuse(node, CF_ERR_FORMAT, "input %d has no name", 2 + i);
    cf_onnx_value **results = cf_record_loop_step(node, &loop);
    if (!results && !cf_import_failed(node)) iterate_loop(node, &loop);
    for (int i = 0; results && i < cf_output_count(node); i++)
        cf_set_value(node, i, results[i]);
    return NULL;
}

/* Scan */

typedef struct {
    const cf_onnx_graph *body;
    int states, scanned;
    cf_dims input_axes, input_directions, output_axes, output_directions;
} scan_node;

static cf_dims scan_list(cf_import *node, const char *name, int count) {
    cf_dims list = cf_attr_ints(node, name);
    if (list.count && list.count != count)
        cf_refuse(node, CF_ERR_FORMAT, "the attribute '%s' must have %d entries", name, count);
    for (int i = 0; strstr(name, "directions") && i < list.count; i++)
        if (list.at[i] != 0 && list.at[i] != 1)
            cf_refuse(node, CF_ERR_UNSUPPORTED, "the attribute '%s' is %s", name,
                      cf_show_dims(list).text);
    return list;
}

static int64_t entry_or_zero(cf_dims list, int index) { return list.count ? list.at[index] : 0; }

/* The states are the inputs from `first`, and the scanned tensors follow them. */
static bool read_scan(cf_import *node, int first, scan_node *s) {
    int inputs = cf_input_count(node) - first;
    int64_t scanned = cf_attr_int(node, "num_scan_inputs", 0);
    if (scanned < 1 || scanned > inputs)
        return cf_refuse(node, CF_ERR_FORMAT, "its num_scan_inputs of %" PRId64 " is out of range",
                         scanned);
    for (int i = first; i < cf_input_count(node); i++)
        if (!cf_has_input(node, i)) cf_refuse(node, CF_ERR_FORMAT, "input %d has no name", i);
    *s = (scan_node){.states = inputs - (int)scanned, .scanned = (int)scanned};
    s->body = subgraph(node, "body", inputs, (int)cf_max64(s->states, cf_output_count(node)));
    if (!s->body) return false;
    s->input_axes = scan_list(node, "scan_input_axes", s->scanned);
    s->input_directions =
        scan_list(node, first ? "directions" : "scan_input_directions", s->scanned);
    s->output_axes = scan_list(node, "scan_output_axes", s->body->output_count - s->states);
    s->output_directions =
        scan_list(node, "scan_output_directions", s->body->output_count - s->states);
    return !cf_import_failed(node);
}

static int scan_axis(cf_import *node, const scan_node *s, const cf_onnx_value *input, int index) {
    return cf_axis_in(node, entry_or_zero(s->input_axes, index), input->shape.count);
}

static int64_t scan_length(cf_import *node, const scan_node *s, cf_onnx_value *const *scanned) {
    int64_t length = 0;
    for (int i = 0; i < s->scanned; i++) {
        int axis = scan_axis(node, s, scanned[i], i);
        if (cf_import_failed(node)) break;
        if (i > 0 && scanned[i]->shape.at[axis] != length)
            cf_refuse(node, CF_ERR_SHAPE, "the scanned inputs differ in length");
        length = scanned[i]->shape.at[axis];
    }
    return length;
}

/* Inputs of no length lend an entry of zeros, for its shape. */
static void bind_scan(cf_iterations *iterations, const scan_node *s, cf_onnx_value *const *scanned,
                      int64_t length) {
    cf_import *node = iterations->node;
    for (int i = 0; i < s->states; i++)
        cf_iterations_bind(iterations, i, iterations->values[i]);
    for (int i = 0; i < s->scanned; i++) {
        int axis = scan_axis(node, s, scanned[i], i);
        int64_t index = entry_or_zero(s->input_directions, i) && length
                            ? length - 1 - iterations->count
                            : iterations->count;
        cf_tensor *all =
            cf_pad_one_axis(cf_value_tensor(node, scanned[i]), axis, 0, length == 0, NULL);
        cf_iterations_bind(iterations, s->states + i,
                           cf_tensor_value(node, entry_of(all, axis, index)));
    }
}

/* As cf_record_loop_step, along the Scan's own axes and directions. */
static cf_onnx_value **scan_as_step(cf_import *node, const scan_node *s,
                                    cf_onnx_value *const *inputs, int64_t length) {
    cf_onnx_value **turned = cf_scratch(node, (size_t)s->body->input_count, sizeof *turned);
    for (int i = 0; i < s->body->input_count && !cf_import_failed(node); i++) {
        turned[i] = inputs[i];
        if (i < s->states) continue;
        cf_tensor *x = cf_move_axis(cf_value_tensor(node, inputs[i]),
                                    scan_axis(node, s, inputs[i], i - s->states), 0);
        if (entry_or_zero(s->input_directions, i - s->states)) x = cf_flip(x, CF_DIMS(0));
        turned[i] = cf_tensor_value(node, x);
    }
    cf_onnx_value **results = cf_record_loop_step(
        node, &(cf_onnx_loop){s->body, length, NULL, s->states, s->scanned, turned});
    for (int i = s->states; results && i < s->body->output_count; i++) {
        cf_tensor *y = cf_value_tensor(node, results[i]);
        if (entry_or_zero(s->output_directions, i - s->states)) y = cf_flip(y, CF_DIMS(0));
        int axis = cf_axis_in(node, entry_or_zero(s->output_axes, i - s->states), rank_of(y));
        results[i] = cf_tensor_value(node, cf_move_axis(y, 0, axis));
    }
    return cf_import_failed(node) ? NULL : results;
}

/* Returns a value for each of the body's outputs, or NULL. */
static cf_onnx_value **run_scan(cf_import *node, const scan_node *s, cf_onnx_value *const *inputs) {
    cf_onnx_value *const *scanned = inputs + s->states;
    int64_t length = scan_length(node, s, scanned);
    cf_onnx_value **results = scan_as_step(node, s, inputs, length);
    if (results || cf_import_failed(node)) return results;
    cf_iterations iterations;
    if (!cf_iterations_begin(&iterations, node, s->body, s->states)) return NULL;
    for (int i = 0; i < s->states; i++)
        iterations.values[i] = inputs[i];
    while (!cf_import_failed(node) && iterations.count < length) {
        bind_scan(&iterations, s, scanned, length);
        cf_iterations_take(&iterations);
    }
    if (length == 0 && !cf_import_failed(node)) {
        bind_scan(&iterations, s, scanned, length);
        cf_iterations_rehearse(&iterations);
    }
    if (!cf_iterations_end(&iterations)) return NULL;
    for (int i = s->states; i < s->body->output_count; i++)
        iterations.values[i] = stacked(&iterations, i, entry_or_zero(s->output_axes, i - s->states),
                                       entry_or_zero(s->output_directions, i - s->states));
    return cf_import_failed(node) ? NULL : iterations.values;
}

static cf_tensor *import_scan(cf_import *node) {
    scan_node s;
    cf_onnx_value **inputs = cf_scratch(node, (size_t)cf_input_count(node), sizeof *inputs);
    if (!read_scan(node, 0, &s)) return NULL;
    for (int i = 0; i < cf_input_count(node); i++)
        inputs[i] = cf_input_value(node, i);
    cf_onnx_value **results = run_scan(node, &s, inputs);
    for (int i = 0; results && i < cf_output_count(node); i++)
        cf_set_value(node, i, results[i]);
    return NULL;
}

/* Scans one entry of the batch. Its gathered results are padded with zeros to the full length. */
static void scan_batch_entry(cf_import *node, const scan_node *s, int64_t entry, int64_t length,
                             cf_tensor **results, int64_t stride) {
    cf_onnx_value **inputs = cf_scratch(node, (size_t)s->body->input_count, sizeof *inputs);
    for (int i = 0; inputs && i < s->body->input_count; i++) {
        cf_tensor *input = entry_of(cf_input(node, 1 + i), 0, entry);
        inputs[i] = cf_tensor_value(node, i < s->states ? input : part_of(input, 0, 0, length));
    }
    cf_onnx_value **outputs = cf_import_failed(node) ? NULL : run_scan(node, s, inputs);
    int64_t padding = cf_input_shape(node, 1 + s->states).at[1] - length;
    for (int i = 0; outputs && i < cf_output_count(node); i++) {
        if (outputs[i]->kind != CF_VALUE_TENSOR)
            cf_refuse(node, CF_ERR_DTYPE, "a state must be a tensor");
        if (cf_import_failed(node)) return;
        cf_tensor *result = cf_value_tensor(node, outputs[i]);
        if (i >= s->states && padding) result = cf_pad_one_axis(result, 0, 0, padding, NULL);
        results[i * stride] = insert_axis(result, 0);
        node->sources |= outputs[i]->sources;
    }
}

/* In opset 8 every input has a batch axis, and the first input gives each entry's length. */
static cf_tensor *import_batched_scan(cf_import *node) {
    scan_node s;
    if (!read_scan(node, 1, &s) || !cf_expect_rank(node, 1 + s.states, 2, CF_MAX_RANK)) return NULL;
    cf_dims first = cf_input_shape(node, 1 + s.states), lengths = cf_input_ints(node, 0);
    int64_t batch = first.at[0], full_length = first.at[1];
    for (int i = 0; i < s.body->input_count; i++) {
        cf_dims shape = cf_input_shape(node, 1 + i);
        int shared = i < s.states ? 1 : 2;
        if (shape.count < shared ||
            !cf_same_dims(cf_dims_of(shape.at, shared), cf_dims_of(first.at, shared)))
            return cf_refuse(node, CF_ERR_SHAPE, "its inputs differ in batch size or length");
    }
    if (batch == 0 || (cf_has_input(node, 0) && lengths.count != batch))
        return cf_refuse(node, CF_ERR_SHAPE,
                         "it needs a batch that is not empty, and a length for each entry");
    if (!cf_count_item_bytes(node, (size_t)batch,
                             (size_t)(s.body->input_count + s.body->output_count) *
                                 CF_LAZY_ITEM_BYTES))
        return NULL;
    cf_tensor **results =
        cf_scratch(node, (size_t)batch, (size_t)cf_output_count(node) * sizeof *results);
    for (int64_t entry = 0; entry < batch && !cf_import_failed(node); entry++) {
        int64_t length = lengths.count ? lengths.at[entry] : full_length;
        if (length < 0 || length > full_length)
            return cf_refuse(node, CF_ERR_VALUE, "the length %" PRId64 " is out of range", length);
        scan_batch_entry(node, &s, entry, length, results + entry, batch);
    }
    for (int i = 0; i < cf_output_count(node) && !cf_import_failed(node); i++)
        cf_set_output(node, i, cf_cat(results + i * batch, (size_t)batch, 0));
    return NULL;
}

/* SequenceMap */

static cf_tensor *import_sequence_map(cf_import *node) {
    int count = cf_input_count(node);
    const cf_onnx_graph *body = subgraph(node, "body", count, cf_output_count(node));
    if (!cf_expect_all_inputs(node)) return NULL;
    size_t length = cf_sequence_length(cf_input(node, 0));
    for (int i = 0; i < count; i++) {
        const cf_onnx_value *input = cf_input_value(node, i);
        if (input->kind == CF_VALUE_SEQUENCE ? cf_sequence_length(input->tensor) != length : i == 0)
            return cf_refuse(node, CF_ERR_SHAPE,
                             "it takes a sequence first, and any others as long");
    }
    cf_iterations iterations;
    if (!cf_iterations_begin(&iterations, node, body, 0)) return NULL;
    while (!cf_import_failed(node) && (size_t)iterations.count < length) {
        for (int i = 0; i < count; i++) {
            cf_onnx_value *input = cf_input_value(node, i);
            if (input->kind == CF_VALUE_SEQUENCE)
                input = cf_tensor_value(node,
                                        cf_sequence_item(input->tensor, (size_t)iterations.count));
            cf_iterations_bind(&iterations, i, input);
        }
        cf_iterations_take(&iterations);
    }
    if (!cf_iterations_end(&iterations)) return NULL;
    for (int i = 0; i < cf_output_count(node); i++)
        cf_set_value(node, i, iterations.values[i]);
    return NULL;
}

const cf_importer cf_control_importers[] = {
    {"If", 1, {1, 1}, CF_MANY, "then_branch:g! else_branch:g!", import_if, 0},
    {"Loop", 1, {0, CF_MANY}, CF_MANY, "body:g!", import_loop, CF_TAKES_CONTAINERS},
    {"Scan",
     8,
     {0, CF_MANY},
     CF_MANY,
     "body:g! num_scan_inputs:i! directions:I",
     import_batched_scan,
     0},
    {"Scan",
     9,
     {1, CF_MANY},
     CF_MANY,
     "body:g! num_scan_inputs:i! scan_input_axes:I scan_input_directions:I scan_output_axes:I "
     "scan_output_directions:I",
     import_scan,
     0},
    {"SequenceMap", 17, {1, CF_MANY}, CF_MANY, "body:g!", import_sequence_map, CF_TAKES_CONTAINERS},
    {0},
};
