/* The layers that take attention's place in a decoder, and carry a state of a fixed size. */
#include "ops/composite.h"

#include <inttypes.h>
#include <math.h>

static cf_stateful finish(cf_composite op, cf_stateful y) {
    cf_composite_end_all(op, (cf_tensor * *[]){&y.outputs, &y.state, &y.states}, 3);
    return y;
}

static cf_stateful fail(cf_composite op) {
    return finish(op, (cf_stateful){.outputs = cf_poison_last()});
}

/* Causal convolution */

static cf_status check_conv(cf_tensor *x, cf_tensor *weights, cf_tensor *bias, cf_tensor *state,
                            int64_t dilation) {
    const char *name = "causal_conv";
    CF_TRY(cf_check_operand(name, "the input", x, CF_TAKES_FLOAT, 3, 3));
    int64_t channels = extent_of(x, 1), taps = extent_of(weights, 1);
    CF_TRY(cf_check_shaped(name, "the weights", weights, CF_TAKES_FLOAT, CF_DIMS(channels, -1)));
    CF_TRY(cf_check_range(name, "the number of taps", taps, 1, INT32_MAX));
    CF_TRY(cf_check_range(name, "the dilation", dilation, 1, INT32_MAX));
    CF_TRY(cf_check_optional(name, "the bias", bias, CF_TAKES_FLOAT, CF_DIMS(channels)));
    return cf_check_optional(name, "the state", state, CF_TAKES_FLOAT,
                             CF_DIMS(extent_of(x, 0), channels, (taps - 1) * dilation));
}

cf_stateful cf_causal_conv(cf_tensor *x, cf_tensor *weights, cf_tensor *bias, cf_tensor *state,
                           int64_t dilation) {
    cf_composite op = cf_composite_begin();
    if (check_conv(x, weights, bias, state, dilation) != CF_OK) return fail(op);
    int64_t steps = extent_of(x, 2), reach = (extent_of(weights, 1) - 1) * dilation;
    cf_tensor *wide = cf_working_float(x);
    cf_tensor *all =
        state ? joined(cf_as_like(state, wide), wide, 2) : cf_pad_one_axis(wide, 2, reach, 0, NULL);
    cf_window window = CF_WINDOW_INIT;
    window.dilations = cf_dims_of(&dilation, 1);
    cf_tensor *y = x->size ? cf_conv(all, insert_axis(cf_as_like(weights, wide), 1),
                                     cf_as_like(bias, wide), extent_of(x, 1), &window)
                           : x;
    all = cf_as_like(all, state ? state : x);
    int64_t length = steps + reach;
    cf_tensor *states =
        cf_as_strided(all, CF_DIMS(extent_of(x, 0), steps, extent_of(x, 1), reach),
                      CF_DIMS(cf_product_of(extents_from(all, 1)), 1, length, 1), x->size && reach);
    return finish(op, (cf_stateful){cf_as(y, x->dtype), part_of(all, 2, steps, reach), states});
}

/* Linear attention */

static const char name[] = "linear_attention";

enum { BATCH, HEADS, TIME, DEPTH, RANK };

/* For a step, each is [batch, heads, rows, columns]; `decay` and `rate` may be NULL. */
typedef struct {
    cf_tensor *q, *k, *v, *decay, *rate;
} operands;

static cf_status check_gate(const char *what, cf_tensor *x, cf_dims shape) {
    if (!x) return CF_OK;
    CF_TRY(cf_check_operand(name, what, x, CF_TAKES_FLOAT, 0, shape.count));
    return cf_check_broadcast(name, what, x, shape);
}

static cf_status check_attention(const operands *in, cf_tensor *state) {
    CF_TRY(cf_check_operand(name, "the queries", in->q, CF_TAKES_FLOAT, RANK, RANK));
    int64_t batch = extent_of(in->q, BATCH), time = extent_of(in->q, TIME),
            depth = extent_of(in->q, DEPTH);
    CF_TRY(
        cf_check_shaped(name, "the keys", in->k, CF_TAKES_FLOAT, CF_DIMS(batch, -1, time, depth)));
    CF_TRY(
        cf_check_shaped(name, "the values", in->v, CF_TAKES_FLOAT, CF_DIMS(batch, -1, time, -1)));
    int64_t queries = extent_of(in->q, HEADS), keys = extent_of(in->k, HEADS),
            heads = extent_of(in->v, HEADS);
    if (!queries || !keys || !heads || heads % keys || (heads % queries && queries % heads))
        return cf_fail(CF_ERR_SHAPE,
                       "%s: %" PRId64 " heads of queries and %" PRId64
                       " of keys do not fit %" PRId64 " of values",
                       name, queries, keys, heads);
    CF_TRY(check_gate("the decay", in->decay, CF_DIMS(batch, heads, time, depth)));
    CF_TRY(check_gate("the rate", in->rate, CF_DIMS(batch, heads, time)));
    return cf_check_optional(name, "the state", state, CF_TAKES_FLOAT,
                             CF_DIMS(batch, heads, depth, extent_of(in->v, DEPTH)));
}

/* As [time, batch, heads, rows, depth]: its heads are repeated, or else shared out as rows. */
static cf_tensor *by_time(cf_tensor *x, int64_t heads) {
    int64_t own = extent_of(x, HEADS);
    if (own < heads)
        x = merge_axes(cf_repeat_dim(insert_axis(x, TIME), TIME, heads / own), HEADS, DEPTH);
    return split_axis(cf_move_axis(x, TIME, 0), 2, CF_DIMS(heads, cf_max64(own / heads, 1)));
}

static operands arrange(const operands *in) {
    cf_tensor *q = cf_working_float(in->q);
    int64_t heads = extent_of(in->v, HEADS);
    operands all = {by_time(q, heads), by_time(cf_as_like(in->k, q), heads),
                    by_time(cf_as_like(in->v, q), heads), NULL, NULL};
    dim_list shape = {0};
    append_all(&shape, extents_of(in->v, 0, DEPTH));
    if (in->rate)
        all.rate =
            by_time(insert_axis(cf_expand(cf_as_like(in->rate, q), as_dims(&shape)), DEPTH), heads);
    append(&shape, extent_of(in->decay, -1));
    if (in->decay)
        all.decay = cf_transpose(
            by_time(cf_expand(cf_exp(cf_as_like(in->decay, q)), as_dims(&shape)), heads));
    return all;
}

/* It takes the state, and then an entry of each operand that there is. */
static cf_status record_step(void *context, cf_tensor *time, cf_tensor *const *in,
                             cf_tensor **out) {
    (void)time;
    const operands *all = context;
    cf_tensor *state = in[0], *q = in[1], *k = in[2], *update = in[3], *const *gate = in + 4;
    if (all->decay) state = cf_mul(state, *gate++);
    if (all->rate) update = cf_mul(*gate, cf_sub(update, cf_matmul(k, state)));
    out[0] = out[2] = cf_add(state, cf_mul(cf_transpose(k), update));
    out[1] = cf_matmul(q, out[0]);
    return CF_OK;
}

/* One step at a time, since working in chunks would make the bits depend on where a call starts. */
static cf_stateful attend(operands *all, cf_tensor *state) {
    cf_tensor *in[] = {state,    all->q, all->k, all->v, all->decay ? all->decay : all->rate,
                       all->rate};
    cf_scan_spec spec = {.size = sizeof spec,
                         .body = record_step,
                         .context = all,
                         .count = extent_of(all->q, 0),
                         .carried = 1,
                         .scanned = 3u + (all->decay != NULL) + (all->rate != NULL),
                         .stacked = 2};
    cf_tensor *out[3];
    if (cf_scan(state->device, &spec, in, out) != CF_OK)
        return (cf_stateful){cf_poison_last(), state, state};
    return (cf_stateful){cf_move_axis(out[1], 0, 3), out[0], cf_move_axis(out[2], 0, 1)};
}

cf_stateful cf_linear_attention(cf_tensor *q, cf_tensor *k, cf_tensor *v, cf_tensor *decay,
                                cf_tensor *rate, cf_tensor *state, double scale) {
    operands in = {q, k, v, decay, rate};
    cf_composite op = cf_composite_begin();
    if (check_attention(&in, state) != CF_OK) return fail(op);
    int64_t depth = extent_of(q, DEPTH);
    if (!state)
        state =
            cf_zeros(q->device, q->dtype,
                     CF_DIMS(extent_of(v, BATCH), extent_of(v, HEADS), depth, extent_of(v, DEPTH)));
    operands all = arrange(&in);
    cf_tensor *start = cf_as_like(state, all.q);
    if (cf_tensor_status(start) != CF_OK) return fail(op);
    cf_stateful y = attend(&all, start);
    y.outputs = scaled(merge_axes(y.outputs, 1, 3),
                       isnan(scale) ? 1 / sqrt((double)cf_max64(depth, 1)) : scale);
    return finish(op, (cf_stateful){cf_as(y.outputs, q->dtype), cf_as_like(y.state, state),
                                    cf_as_like(y.states, state)});
}
