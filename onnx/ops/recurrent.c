/* RNN, GRU and LSTM, unrolled over time. The inputs of all steps go through one matrix product,
 * which leaves each step a product with the state and one elementwise group. */
#include "onnx/ops/effort.h"
#include "onnx/ops/gates.h"
#include "onnx/ops/quantization.h"

/* Each kind is its number of gates. */
typedef enum { SIMPLE = 1, GRU = 3, LSTM = 4 } cell_kind;
enum { QUANTIZED = 8 }; /* Added to a kind, in a variant. */
enum { FORWARD, REVERSE, BIDIRECTIONAL };

/* The inputs. Each of the two scales is followed by its zero point. */
enum { X, W, R, BIAS, LENGTHS, FIRST_STATE, FIRST_MEMORY, PEEPHOLES, W_SCALE, R_SCALE = 10 };

/* One direction of a layer. */
typedef struct {
    cell_kind kind;
    int64_t hidden;
    cf_gate activations[3];
    double clip; /* 0 for none. */
    bool linear_before_reset, coupled_forget;
    cf_quantized recurrence; /* [hidden, gates * hidden], with no scale unless it is quantised. */
    cf_tensor *reset_bias, *peepholes;
} cell;

typedef struct {
    cf_tensor *state, *memory;
} carried;

static cf_tensor *project(cf_tensor *x, cf_quantized weights) {
    if (weights.scale) return cf_quantized_product(cf_quantize_to_range(x), weights);
    return cf_matmul(x, weights.values);
}

static cf_tensor *gates_of(const cell *c, cf_tensor *x, int first, int count) {
    return part_of(x, -1, first * c->hidden, count * c->hidden);
}

static cf_tensor *activate(const cell *c, int which, cf_tensor *x) {
    if (c->clip > 0) x = cf_clamp(x, cf_float(-c->clip), cf_float(c->clip));
    return cf_gate_apply(c->activations[which], x);
}

static carried step_gru(const cell *c, cf_tensor *input, carried old) {
    cf_tensor *weights = c->recurrence.values;
    cf_tensor *echo = cf_matmul(old.state, gates_of(c, weights, 0, c->linear_before_reset ? 3 : 2));
    cf_tensor *update = activate(c, 0, cf_add(gates_of(c, input, 0, 1), gates_of(c, echo, 0, 1)));
    cf_tensor *reset = activate(c, 0, cf_add(gates_of(c, input, 1, 1), gates_of(c, echo, 1, 1)));
    cf_tensor *recalled =
        c->linear_before_reset
            ? cf_mul(reset, plus_optional(gates_of(c, echo, 2, 1), c->reset_bias))
            : plus_optional(cf_matmul(cf_mul(reset, old.state), gates_of(c, weights, 2, 1)),
                            c->reset_bias);
    cf_tensor *fresh = activate(c, 1, cf_add(gates_of(c, input, 2, 1), recalled));
    return (carried){cf_add(cf_mul(cf_sub(cf_float(1), update), fresh), cf_mul(update, old.state)),
                     NULL};
}

static cf_tensor *lstm_gate(const cell *c, cf_tensor *sums, int gate, cf_tensor *memory) {
    cf_tensor *sum = gates_of(c, sums, gate, 1);
    if (c->peepholes) sum = cf_add(sum, cf_mul(gates_of(c, c->peepholes, gate, 1), memory));
    return activate(c, 0, sum);
}

static carried step(const cell *c, cf_tensor *input, carried old) {
    enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CANDIDATE };
    if (c->kind == GRU) return step_gru(c, input, old);
    cf_tensor *sums = cf_add(project(old.state, c->recurrence), input);
    if (c->kind == SIMPLE) return (carried){activate(c, 0, sums), NULL};
    cf_tensor *admit = lstm_gate(c, sums, INPUT_GATE, old.memory);
    cf_tensor *keep = c->coupled_forget ? cf_sub(cf_float(1), admit)
                                        : lstm_gate(c, sums, FORGET_GATE, old.memory);
    cf_tensor *fresh = activate(c, 1, gates_of(c, sums, CANDIDATE, 1));
    cf_tensor *memory = cf_add(cf_mul(keep, old.memory), cf_mul(admit, fresh));
    cf_tensor *shown = cf_gate_apply(c->activations[2], memory);
    return (carried){cf_mul(lstm_gate(c, sums, OUTPUT_GATE, memory), shown), memory};
}

/* Runs over `inputs` of [time, batch, gates * hidden], and gives the states as [time, batch,
 * hidden]. A sequence rests past its length, so the reverse direction needs no reordering. */
static cf_tensor *run(cf_import *node, const cell *c, cf_tensor *inputs, bool reverse,
                      carried *now) {
    int64_t steps = extent_of(inputs, 0), spent = 0;
    if (cf_tensor_size(inputs) == 0) return gates_of(c, inputs, 0, 1);
    if (!cf_may_unroll(node, steps)) return NULL;
    cf_tensor **states = cf_scratch(node, (size_t)steps, sizeof *states);
    cf_tensor *lengths = cf_along_axis(cf_input(node, LENGTHS), 0, 2);
    if (lengths) {
        lengths = cf_checked_positions(lengths, steps + 1);
        /* As in ONNX Runtime, a sequence of no steps ends at zero, whatever it was to start at. */
        cf_tensor *runs = cf_greater(lengths, cf_int(0));
        *now = (carried){cf_where(runs, now->state, cf_float(0)),
                         cf_where(runs, now->memory, cf_float(0))};
    }
    for (int64_t i = 0; i < steps; i++) {
        if (!cf_spend(node, &spent, CF_STEP_NANOSECONDS)) return NULL;
        int64_t time = reverse ? steps - 1 - i : i;
        carried next = step(c, entry_of(inputs, 0, time), *now);
        states[time] = next.state;
        if (lengths) {
            cf_tensor *active = cf_greater(lengths, cf_int(time));
            states[time] = cf_where(active, next.state, cf_float(0));
            next.state = cf_where(active, next.state, now->state);
            if (next.memory) next.memory = cf_where(active, next.memory, now->memory);
        }
        if (cf_tensor_status(next.state) != CF_OK) return next.state;
        *now = next;
    }
    return split_axis(cf_cat(states, (size_t)steps, 0), 0, CF_DIMS(steps, extent_of(inputs, 1)));
}

static cf_tensor *for_direction(cf_import *node, int index, int direction) {
    return cf_has_input(node, index) ? entry_of(cf_input(node, index), 0, direction) : NULL;
}

/* The weights as [inputs, gates * hidden], which is how the quantised form stores them. */
static cf_quantized weights_of(cf_import *node, int index, int scale, int direction) {
    cf_tensor *values = for_direction(node, index, direction);
    if (!(cf_variant(node) & QUANTIZED))
        return (cf_quantized){widened(cf_transpose(values)), NULL, NULL};
    cf_expect_input(node, scale);
    return (cf_quantized){values, for_direction(node, scale, direction),
                          for_direction(node, scale + 1, direction)};
}

/* The inputs' share of every gate at every step, with all the bias that can be added ahead. */
static cf_tensor *prepare(cf_import *node, cell *c, cf_tensor *x, int direction) {
    c->recurrence = weights_of(node, R, R_SCALE, direction);
    c->peepholes = cast_like(for_direction(node, PEEPHOLES, direction), x);
    cf_tensor *inputs = project(x, weights_of(node, W, W_SCALE, direction));
    cf_tensor *bias = cast_like(for_direction(node, BIAS, direction), x);
    if (!bias) return inputs;
    cf_tensor *second = gates_of(c, bias, c->kind, c->kind);
    if (c->kind == GRU) {
        c->reset_bias = gates_of(c, second, 2, 1);
        second = cf_pad_one_axis(gates_of(c, second, 0, 2), 0, 0, c->hidden, NULL);
    }
    return cf_add(inputs, cf_add(gates_of(c, bias, 0, c->kind), second));
}

static void name_activations(cf_import *node, cell *c, int direction, cf_reals *alphas,
                             cf_reals *betas) {
    int count = c->kind == SIMPLE ? 1 : c->kind == GRU ? 2 : 3;
    for (int i = 0; i < count; i++) {
        const char *name = i == 0 && c->kind != SIMPLE ? "Sigmoid" : "Tanh";
        if (cf_has_attr(node, "activations"))
            name = cf_attr_string_at(node, "activations", direction * count + i);
        if (name)
            c->activations[i] = cf_gate_named(node, name, alphas, betas);
        else
            cf_refuse(node, CF_ERR_FORMAT, "activations needs %d names a direction", count);
    }
}

static bool check_shapes(cf_import *node, const cell *c, cf_tensor *x, int directions,
                         bool batch_first) {
    int64_t hidden = c->hidden, width = c->kind * hidden;
    int64_t batch = extent_of(x, 1), features = extent_of(x, 2);
    bool quantized = cf_variant(node) & QUANTIZED;
    cf_expect_extents(node, W,
                      quantized ? CF_DIMS(directions, features, width)
                                : CF_DIMS(directions, width, features));
    cf_expect_extents(node, R,
                      quantized ? CF_DIMS(directions, hidden, width)
                                : CF_DIMS(directions, width, hidden));
    cf_expect_extents(node, BIAS, CF_DIMS(directions, 2 * width));
    cf_expect_extents(node, LENGTHS, CF_DIMS(batch));
    cf_expect_integers(node, LENGTHS);
    for (int index = FIRST_STATE; index <= FIRST_MEMORY; index++)
        cf_expect_extents(node, index,
                          batch_first ? CF_DIMS(batch, directions, hidden)
                                      : CF_DIMS(directions, batch, hidden));
    return cf_expect_extents(node, PEEPHOLES, CF_DIMS(directions, 3 * hidden));
}

static cf_tensor *first_value(cf_import *node, int index, int axis, int direction, cf_tensor *x,
                              int64_t hidden) {
    if (cf_has_input(node, index))
        return cast_like(entry_of(cf_input(node, index), axis, direction), x);
    return cf_zeros(cf_import_device(node), cf_tensor_dtype(x), CF_DIMS(extent_of(x, 1), hidden));
}

static cf_tensor *import_recurrent(cf_import *node) {
    if (!cf_expect_floats(node, X, 3, 3)) return NULL;
    int order = cf_attr_choice(node, "direction", "forward reverse bidirectional");
    int directions = order == BIDIRECTIONAL ? 2 : 1;
    int side = cf_attr_flag(node, "layout", false); /* The states' axis of directions. */
    cf_tensor *input = cf_input(node, X), *x = widened(cf_move_axis(input, side, 0));
    cell c = {
        .kind = cf_variant(node) & ~QUANTIZED,
        .hidden = count_attr(node, "hidden_size", extent_of(cf_input(node, R), 2)),
        .clip = cf_attr_float(node, "clip", 0),
        .linear_before_reset = cf_attr_flag(node, "linear_before_reset", false),
        .coupled_forget = cf_attr_flag(node, "input_forget", false),
    };
    if (!check_shapes(node, &c, x, directions, side)) return NULL;
    cf_reals alphas = cf_attr_floats(node, "activation_alpha");
    cf_reals betas = cf_attr_floats(node, "activation_beta");
    cf_tensor *results[3][2] = {0}; /* Each output, for each direction. */
    for (int direction = 0; direction < directions; direction++) {
        name_activations(node, &c, direction, &alphas, &betas);
        carried now = {first_value(node, FIRST_STATE, side, direction, x, c.hidden),
                       first_value(node, FIRST_MEMORY, side, direction, x, c.hidden)};
        cf_tensor *inputs = prepare(node, &c, x, direction);
        cf_tensor *states = run(node, &c, inputs, order == REVERSE || direction == 1, &now);
        if (!states || cf_tensor_status(states) != CF_OK) return states;
        results[0][direction] = insert_axis(cf_move_axis(states, 0, side), 1 + side);
        results[1][direction] = insert_axis(now.state, side);
        if (c.kind == LSTM) results[2][direction] = insert_axis(now.memory, side);
    }
    for (int i = 0; i < 3 && results[i][0]; i++)
        cf_set_output(node, i,
                      cast_like(cf_cat(results[i], (size_t)directions, side + (i == 0)), input));
    return NULL;
}

/* output_sequence, of the first opsets, only says that Y may be left out. */
#define COMMON "activation_alpha:F activation_beta:F activations:S clip:f direction:s "
#define FLOAT COMMON "hidden_size:i layout:i output_sequence:i"

// clang-format off
const cf_importer cf_recurrent_importers[] = {
    {"RNN", 1, {3, 6}, 2, FLOAT, import_recurrent, SIMPLE},
    {"GRU", 1, {3, 6}, 2, FLOAT " linear_before_reset:i", import_recurrent, GRU},
    {"LSTM", 1, {3, 8}, 3, FLOAT " input_forget:i", import_recurrent, LSTM},
    {"com.microsoft.DynamicQuantizeLSTM", 1, {3, 12}, 3, COMMON "hidden_size:i! input_forget:i",
     import_recurrent, LSTM | QUANTIZED},
    {0},
};
// clang-format on
