/* RNN, GRU and LSTM. The inputs of all steps go through one matrix product, which leaves the body
 * of the loop a product with the state and one elementwise group. */
#include "ops/composite.h"

static const char name[] = "recurrent";

static const struct {
    int gates, activations;
} cells[] = {[CF_CELL_RNN] = {1, 1}, [CF_CELL_GRU] = {3, 2}, [CF_CELL_LSTM] = {4, 3}};

/* A layer's arguments, checked. Each matrix has no scale unless it is quantised. */
typedef struct {
    cf_cell cell;
    int64_t hidden;
    cf_recurrent_options options;
    cf_activation activations[3];
    cf_quantized weights, recurrence;
    cf_tensor *reset_bias, *peepholes, *lengths;
} layer;

typedef struct {
    cf_tensor *state, *memory;
} carried;

static cf_status check_matrix(const char *what, cf_quantized matrix, cf_dims shape) {
    CF_TRY(cf_check_shaped(name, what, matrix.values, matrix.scale ? CF_TAKES_INT : CF_TAKES_FLOAT,
                           shape));
    if (!matrix.scale)
        return matrix.zero ? cf_fail(CF_ERR_ARGUMENT, "%s: a zero point needs a scale", name)
                           : CF_OK;
    CF_TRY(cf_check_operand(name, "a scale", matrix.scale, CF_TAKES_FLOAT, 0, 1));
    return cf_check_broadcast(name, "a scale", matrix.scale, shape);
}

/* An option that the cell would ignore, or NULL. */
static const char *stray_option(cf_cell cell, const cf_recurrent_options *how) {
    if (cell != CF_CELL_LSTM && (how->memory || how->peepholes || how->coupled_forget))
        return "only an LSTM has a memory, peepholes or a forget gate";
    if (cell != CF_CELL_GRU && how->linear_before_reset) return "only a GRU has a reset gate";
    if (cell == CF_CELL_GRU && (how->weight_scale || how->recurrence_scale))
        return "a GRU cannot be quantised";
    return how->clip >= 0 ? NULL : "the clip must be 0 or positive";
}

static cf_status check_options(const layer *l, int64_t batch, int64_t width) {
    const cf_recurrent_options *how = &l->options;
    const unsigned floats = CF_TAKES_FLOAT;
    CF_TRY(cf_check_optional(name, "the bias", how->bias, floats, CF_DIMS(2 * width)));
    CF_TRY(cf_check_optional(name, "the state", how->state, floats, CF_DIMS(batch, l->hidden)));
    CF_TRY(cf_check_optional(name, "the memory", how->memory, floats, CF_DIMS(batch, l->hidden)));
    CF_TRY(cf_check_optional(name, "the lengths", how->lengths, CF_TAKES_INT, CF_DIMS(batch)));
    return cf_check_optional(name, "the peepholes", how->peepholes, floats, CF_DIMS(3 * l->hidden));
}

static cf_status check(layer *l, cf_tensor *x, const cf_recurrent_options *given) {
    const cf_recurrent_options *how = &l->options;
    CF_TRY(cf_check_range(name, "the cell", l->cell, CF_CELL_RNN, CF_CELL_LSTM));
    CF_TRY(cf_read_options(name, &l->options, given,
                           CF_SIZE_THROUGH(cf_recurrent_options, recurrence_zero)));
    const char *stray = stray_option(l->cell, how);
    if (stray) return cf_fail(CF_ERR_ARGUMENT, "%s: %s", name, stray);
    l->weights = (cf_quantized){l->weights.values, how->weight_scale, how->weight_zero};
    l->recurrence =
        (cf_quantized){l->recurrence.values, how->recurrence_scale, how->recurrence_zero};
    l->hidden = extent_of(l->recurrence.values, 0);
    int64_t width = cells[l->cell].gates * l->hidden;
    CF_TRY(cf_check_operand(name, "the input", x, CF_TAKES_FLOAT, 3, 3));
    CF_TRY(check_matrix("the recurrence", l->recurrence, CF_DIMS(l->hidden, width)));
    CF_TRY(check_matrix("the weights", l->weights, CF_DIMS(extent_of(x, 2), width)));
    return check_options(l, extent_of(x, 1), width);
}

static cf_tensor *project(cf_tensor *x, cf_quantized matrix) {
    if (!matrix.scale) return cf_matmul(x, matrix.values);
    cf_quantized q = cf_quantize_dynamic(x);
    cf_tensor *sums = cf_matmul_integer(q.values, q.zero, matrix.values, matrix.zero);
    return cf_as_like(cf_mul(cf_as(sums, CF_F32), cf_mul(q.scale, cf_as(matrix.scale, CF_F32))), x);
}

static cf_tensor *gates_of(const layer *l, cf_tensor *x, int first, int count) {
    return part_of(x, -1, first * l->hidden, count * l->hidden);
}

static cf_tensor *activate(const layer *l, int which, cf_tensor *x) {
    double clip = l->options.clip;
    if (clip > 0) x = cf_clamp(x, cf_float(-clip), cf_float(clip));
    return cf_activate(x, l->activations[which]);
}

static carried step_gru(const layer *l, cf_tensor *input, carried old) {
    bool linear = l->options.linear_before_reset;
    cf_tensor *weights = l->recurrence.values;
    /* The weights are read whole or in equal parts, since only those are packed. */
    cf_tensor *echoes = linear ? cf_matmul(old.state, weights) : NULL, *gates[2];
    for (int i = 0; i < 2; i++) {
        cf_tensor *echo =
            linear ? gates_of(l, echoes, i, 1) : cf_matmul(old.state, gates_of(l, weights, i, 1));
        gates[i] = activate(l, 0, cf_add(gates_of(l, input, i, 1), echo));
    }
    cf_tensor *update = gates[0], *reset = gates[1];
    cf_tensor *recalled = linear ? gates_of(l, echoes, 2, 1)
                                 : cf_matmul(cf_mul(reset, old.state), gates_of(l, weights, 2, 1));
    recalled = cf_plus_optional(recalled, l->reset_bias);
    if (linear) recalled = cf_mul(reset, recalled);
    cf_tensor *fresh = activate(l, 1, cf_add(gates_of(l, input, 2, 1), recalled));
    return (carried){cf_add(cf_mul(cf_sub(cf_float(1), update), fresh), cf_mul(update, old.state)),
                     old.memory};
}

static cf_tensor *lstm_gate(const layer *l, cf_tensor *sums, int gate, cf_tensor *memory) {
    cf_tensor *sum = gates_of(l, sums, gate, 1);
    if (l->peepholes) sum = cf_add(sum, cf_mul(gates_of(l, l->peepholes, gate, 1), memory));
    return activate(l, 0, sum);
}

static carried step(const layer *l, cf_tensor *input, carried old) {
    enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CANDIDATE };
    if (l->cell == CF_CELL_GRU) return step_gru(l, input, old);
    cf_tensor *sums = cf_add(project(old.state, l->recurrence), input);
    if (l->cell == CF_CELL_RNN) return (carried){activate(l, 0, sums), old.memory};
    cf_tensor *admit = lstm_gate(l, sums, INPUT_GATE, old.memory);
    cf_tensor *keep = l->options.coupled_forget ? cf_sub(cf_float(1), admit)
                                                : lstm_gate(l, sums, FORGET_GATE, old.memory);
    cf_tensor *fresh = activate(l, 1, gates_of(l, sums, CANDIDATE, 1));
    cf_tensor *memory = cf_add(cf_mul(keep, old.memory), cf_mul(admit, fresh));
    cf_tensor *shown = cf_activate(memory, l->activations[2]);
    return (carried){cf_mul(lstm_gate(l, sums, OUTPUT_GATE, memory), shown), memory};
}

/* `next` for the sequences that are active, and `old` for the rest. */
static carried where_active(cf_tensor *active, carried next, carried old) {
    return (carried){cf_where(active, next.state, old.state),
                     next.memory == old.memory ? old.memory
                                               : cf_where(active, next.memory, old.memory)};
}

/* An LSTM carries its memory after its state. */
static size_t count_carried(const layer *l) { return l->cell == CF_CELL_LSTM ? 2 : 1; }

/* A sequence rests past its length, so the reverse direction needs no reordering. */
static cf_status record_step(void *context, cf_tensor *time, cf_tensor *const *in,
                             cf_tensor **out) {
    const layer *l = context;
    const size_t count = count_carried(l);
    carried old = {in[0], count > 1 ? in[1] : NULL}, next = step(l, in[count], old);
    out[count] = next.state;
    if (l->lengths) {
        cf_tensor *active = cf_greater(l->lengths, time);
        out[count] = cf_where(active, next.state, cf_float(0));
        next = where_active(active, next, old);
    }
    out[0] = next.state;
    if (count > 1) out[1] = next.memory;
    return CF_OK;
}

/* Runs over `inputs` of [time, batch, gates * hidden], and gives the states as [time, batch,
 * hidden]. */
static cf_tensor *run(layer *l, cf_tensor *inputs, carried *now) {
    if (cf_tensor_size(inputs) == 0) return gates_of(l, inputs, 0, 1);
    cf_scan_spec spec = {.size = sizeof spec,
                         .body = record_step,
                         .context = l,
                         .count = extent_of(inputs, 0),
                         .carried = count_carried(l),
                         .scanned = 1,
                         .stacked = 1,
                         .reverse = l->options.reverse};
    if (l->options.lengths) {
        cf_tensor *zero = cf_float(0);
        l->lengths = cf_checked_positions(cf_along_axis(l->options.lengths, 0, 2), spec.count + 1);
        *now = where_active(cf_greater(l->lengths, cf_int(0)), *now, (carried){zero, zero});
    }
    cf_tensor *in[3] = {now->state, now->memory}, *out[3];
    in[spec.carried] = inputs;
    if (cf_scan(inputs->device, &spec, in, out) != CF_OK) return cf_poison_last();
    now->state = out[0];
    if (spec.carried > 1) now->memory = out[1];
    return out[spec.carried];
}

/* The inputs' share of every gate at every step, with all the bias that can be added ahead. */
static cf_tensor *project_inputs(layer *l, cf_tensor *x) {
    int gates = cells[l->cell].gates;
    cf_tensor *inputs = project(x, l->weights), *bias = cf_as_like(l->options.bias, x);
    if (!bias) return inputs;
    cf_tensor *second = gates_of(l, bias, gates, gates);
    if (l->cell == CF_CELL_GRU) {
        l->reset_bias = gates_of(l, second, 2, 1);
        second = cf_pad_one_axis(gates_of(l, second, 0, 2), 0, 0, l->hidden, NULL);
    }
    return cf_add(inputs, cf_add(gates_of(l, bias, 0, gates), second));
}

static cf_recurrent_result record_layer(layer *l, cf_tensor *input) {
    const cf_recurrent_options *how = &l->options;
    cf_tensor *x = cf_working_float(input);
    for (int i = 0; i < cells[l->cell].activations; i++) {
        bool gates = i == 0 && l->cell != CF_CELL_RNN;
        cf_activation usual = {.kind = gates ? CF_ACTIVATION_SIGMOID : CF_ACTIVATION_TANH};
        l->activations[i] = how->activations ? how->activations[i] : usual;
    }
    if (!l->weights.scale) l->weights.values = cf_as_like(l->weights.values, x);
    if (!l->recurrence.scale) l->recurrence.values = cf_as_like(l->recurrence.values, x);
    l->peepholes = cf_as_like(how->peepholes, x);
    cf_tensor *zeros = cf_zeros(input->device, x->dtype, CF_DIMS(extent_of(input, 1), l->hidden));
    carried now = {how->state ? cf_as_like(how->state, x) : zeros,
                   how->memory ? cf_as_like(how->memory, x) : zeros};
    cf_tensor *outputs = run(l, project_inputs(l, x), &now);
    return (cf_recurrent_result){cf_as(outputs, input->dtype), cf_as(now.state, input->dtype),
                                 cf_as(now.memory, input->dtype)};
}

cf_recurrent_result cf_recurrent(cf_cell cell, cf_tensor *x, cf_tensor *weights,
                                 cf_tensor *recurrence, const cf_recurrent_options *options) {
    layer l = {.cell = cell,
               .options = CF_RECURRENT_OPTIONS_INIT,
               .weights.values = weights,
               .recurrence.values = recurrence};
    cf_composite op = cf_composite_begin();
    cf_recurrent_result y = check(&l, x, options) == CF_OK
                                ? record_layer(&l, x)
                                : (cf_recurrent_result){.outputs = cf_poison_last()};
    cf_composite_end_all(op, (cf_tensor * *[]){&y.outputs, &y.state, &y.memory}, 3);
    return y;
}
