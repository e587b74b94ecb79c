/* Seeded random graphs give the same bits and the same errors with fusion on and off, on 1 and 3
 * threads, on every backend and as functions, and those are the reference's. In wide precision the
 * devices agree with each other, and so they do under headroom once an f16 is infinite.
 * CASTFUSE_TEST_GRAPHS asks for more graphs, and CASTFUSE_TEST_SEED for others. */
#include "core/device.h"
#include "tests/support/reference.h"
#include "tests/support/samples.h"
#include "tests/support/suite.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES = 4 * TEST_BACKENDS, MAX_VALUES = 160, MAX_SIZE = 150000 };
enum { BATCHES = 10, WIDE_BATCHES = 2, HEADROOM_BATCHES = 2 };

/* One node of the graph: the reference's values, and the same node recorded on each device. */
typedef struct {
    reference want;
    bool inexact; /* It depends on a math function, so devices are only compared with each other. */
    bool by_isa;  /* It depends on a float matmul, so only those with one instruction set are. */
    cf_tensor *on[DEVICES];
} value;

static cf_device *devices[DEVICES];
static value values[MAX_VALUES];
static int value_count;
static uint64_t state;
static cf_precision precision;
/* Where a device runs the graph as a function of its first leaf, that leaf's values. */
static cf_tensor *arguments[DEVICES];

#define EACH_DEVICE(d) for (int d = 0; d < DEVICES; d++)

static uint64_t random_bits(void) { return test_random_bits(&state); }
static int64_t below(int64_t limit) { return (int64_t)(random_bits() % (uint64_t)limit); }
static bool one_in(int n) { return below(n) == 0; }
static cf_dims shape_of(const reference *x) { return cf_dims_of(x->shape, x->rank); }

static cf_dtype random_dtype(void) {
    if (precision == CF_PRECISION_HEADROOM && one_in(2)) return CF_F16;
    static const cf_dtype common[] = {CF_F32, CF_F32, CF_F16, CF_BF16, CF_F64, CF_I32};
    return one_in(2) ? common[below(6)] : (cf_dtype)below(one_in(4) ? ORACLE_DTYPES : CF_F64 + 1);
}

static uint64_t random_element(cf_dtype dtype, int special_odds) {
    static const long double special[] = {0,   -0.0L, 1,     -1,    INFINITY, -INFINITY, NAN,  0.5,
                                          127, 255,   65504, 1e-7L, 1e-40L,   0x1p31L,   3e38L};
    if (!one_in(special_odds)) return oracle_bits(dtype, (long double)(below(4001) - 1200) / 293);
    if (one_in(2)) return random_bits() >> (64 - oracle_width(dtype));
    return oracle_bits(dtype, special[below(sizeof special / sizeof *special)]);
}

static bool may_have_overflowed(const reference *x) {
    for (int64_t i = 0; precision == CF_PRECISION_HEADROOM && x->dtype == CF_F16 && i < x->size;
         i++)
        if ((x->bits[i] & 0x7fff) == 0x7c00) return true;
    return false;
}

static value *add_value(reference want, const value *a, const value *b) {
    ck_assert_int_lt(value_count, MAX_VALUES);
    values[value_count] =
        (value){.want = want,
                .inexact = precision == CF_PRECISION_WIDE ||
                           (a && (a->inexact || may_have_overflowed(&want))) || (b && b->inexact),
                .by_isa = (a && a->by_isa) || (b && b->by_isa)};
    return &values[value_count++];
}

static value *add_leaf(cf_dtype dtype, int rank, const int64_t *shape) {
    value *leaf = add_value(reference_new(dtype, rank, shape), NULL, NULL);
    void *data = malloc((size_t)leaf->want.size * 8 + 1);
    int special_odds = one_in(2) ? 6 : 100000;
    for (int64_t i = 0; i < leaf->want.size; i++)
        oracle_store(dtype, data, i, leaf->want.bits[i] = random_element(dtype, special_odds));
    EACH_DEVICE(d) leaf->on[d] = cf_from_data(devices[d], dtype, shape_of(&leaf->want), data);
    free(data);
    return leaf;
}

static void add_first_leaf(void) {
    static const int64_t extents[] = {1,  2,  3,  3,  4,  5,  6,  7,  8,
                                      12, 15, 16, 17, 31, 33, 64, 65, 130};
    int rank = (int)below(5);
    int64_t shape[4], size = 1, most = one_in(10) ? 40000 : 2500;
    for (int i = 0; i < rank; i++) {
        shape[i] = one_in(60) ? 0 : extents[below(sizeof extents / sizeof *extents)];
        if (size * shape[i] > most) shape[i] = 1;
        size *= shape[i];
    }
    if (rank && size < 30 && one_in(6)) shape[below(rank)] *= size < 3 ? 66001 : 1031;
    value *leaf = add_leaf(random_dtype(), rank, shape);
    EACH_DEVICE(d) {
        arguments[d] = d % 2 && one_in(2) ? leaf->on[d] : NULL;
        if (arguments[d])
            leaf->on[d] = cf_placeholder(devices[d], leaf->want.dtype, shape_of(&leaf->want));
    }
}

static value *cast(value *x, cf_dtype to, cf_cast_mode mode) {
    value *y = add_value(reference_cast(&x->want, to, mode), x, NULL);
    EACH_DEVICE(d) y->on[d] = cf_cast_with(x->on[d], to, mode);
    return y;
}

static void add_cast(value *x) {
    bool checked = one_in(25) && !x->inexact;
    cast(x, random_dtype(),
         checked     ? CF_CAST_CHECKED
         : one_in(4) ? CF_CAST_SATURATE
                     : CF_CAST_DEFAULT);
}

static value *as_number(value *x) {
    bool has_arithmetic = x->want.dtype != CF_BOOL && x->want.dtype != CF_F8E8M0;
    return has_arithmetic ? x : cast(x, CF_F32, CF_CAST_DEFAULT);
}

static bool broadcasts_to(const reference *small, const reference *large) {
    for (int i = 1; i <= small->rank; i++)
        if (i > large->rank || (small->shape[small->rank - i] != 1 &&
                                small->shape[small->rank - i] != large->shape[large->rank - i]))
            return false;
    return true;
}

/* An earlier value or a new leaf, of this dtype, that broadcasts with x. */
static value *partner(const value *x, cf_dtype dtype) {
    for (int tries = 0; tries < 3; tries++) {
        value *other = &values[below(value_count)];
        if (broadcasts_to(&other->want, &x->want) || broadcasts_to(&x->want, &other->want))
            return other->want.dtype == dtype ? other : cast(other, dtype, CF_CAST_DEFAULT);
    }
    int rank = (int)below(x->want.rank + 1);
    int64_t shape[CF_MAX_RANK];
    for (int i = 0; i < rank; i++)
        shape[i] = one_in(4) ? 1 : x->want.shape[x->want.rank - rank + i];
    return one_in(3) ? cast(add_leaf(random_dtype(), rank, shape), dtype, CF_CAST_DEFAULT)
                     : add_leaf(dtype, rank, shape);
}

static value *binary(reference_op op, value *a, value *b) {
    static cf_tensor *(*const record[REF_OPS])(cf_tensor *, cf_tensor *) = {
        cf_add, cf_mul, cf_minimum, cf_maximum, cf_sub, cf_div, cf_less};
    /* An integer division nearly always fails, which would leave few values to compare. */
    if (op == REF_DIV && !cf_dtype_is_float(a->want.dtype) && (b->inexact || !one_in(4)))
        op = REF_ADD;
    value *y = add_value(reference_binary(op, &a->want, &b->want), a, b);
    EACH_DEVICE(d) y->on[d] = record[op](a->on[d], b->on[d]);
    return y;
}

static void add_binary(value *x) {
    x = as_number(x);
    value *other = partner(x, x->want.dtype);
    bool swap = one_in(2);
    binary((reference_op)below(REF_OPS), swap ? other : x, swap ? x : other);
}

/* Widen, operate, narrow: what the rule that narrows an op looks for. */
static void add_wide_op(value *x) {
    cf_dtype narrow = x->want.dtype, wide = one_in(2) ? CF_F64 : CF_F32;
    value *other = cast(partner(x, narrow), wide, CF_CAST_DEFAULT);
    value *y = binary((reference_op)below(REF_OPS), cast(x, wide, CF_CAST_DEFAULT), other);
    cast(y, narrow, one_in(5) ? CF_CAST_SATURATE : CF_CAST_DEFAULT);
}

static void add_where(value *x) {
    value *other = partner(x, x->want.dtype);
    value *condition = partner(broadcasts_to(&x->want, &other->want) ? other : x, CF_BOOL);
    value *y = add_value(reference_where(&condition->want, &x->want, &other->want), x, other);
    y->inexact |= condition->inexact;
    y->by_isa |= condition->by_isa;
    EACH_DEVICE(d) y->on[d] = cf_where(condition->on[d], x->on[d], other->on[d]);
}

static void add_function(value *x) {
    static cf_tensor *(*const record[])(cf_tensor *) = {cf_exp, cf_tanh, cf_sigmoid, cf_log,
                                                        cf_erf, cf_sin,  cf_sqrt,    cf_gelu};
    if (x->want.dtype < CF_F16 || x->want.dtype > CF_F64) x = cast(x, CF_F32, CF_CAST_DEFAULT);
    value *y = add_value(reference_cast(&x->want, x->want.dtype, CF_CAST_DEFAULT), x, NULL);
    y->inexact = true;
    int which = (int)below(12), axis = x->want.rank ? (int)below(x->want.rank) : -1;
    if (which >= 8 && (axis < 0 || x->want.size == 0)) which = 0;
    EACH_DEVICE(d) {
        y->on[d] = which < 8    ? record[which](x->on[d])
                   : which < 10 ? cf_softmax(x->on[d], axis)
                                : cf_layer_norm(x->on[d], axis, NULL, NULL, 1e-5);
    }
}

typedef struct {
    int rank;
    int64_t shape[CF_MAX_RANK], strides[CF_MAX_RANK], offset;
} view;

static view whole_view(const reference *x) {
    view v = {.rank = x->rank};
    for (int i = 0; i < x->rank; i++) {
        v.shape[i] = x->shape[i];
        v.strides[i] = reference_stride(x, i);
    }
    return v;
}

static value *viewed(const value *x, const view *v) {
    return add_value(reference_view(&x->want, v->rank, v->shape, v->strides, v->offset), x, NULL);
}

static value *reshape(value *x, int rank, const int64_t *shape) {
    reference target = {.rank = rank};
    for (int i = 0; i < rank; i++)
        target.shape[i] = shape[i];
    view v = whole_view(&target);
    value *y = viewed(x, &v);
    EACH_DEVICE(d) y->on[d] = cf_reshape(x->on[d], shape_of(&y->want));
    return y;
}

static int64_t random_divisor(int64_t n) {
    int64_t divisor = n ? 1 + below(n < 40 ? n : 40) : 1;
    while (n % divisor)
        divisor--;
    return divisor;
}

static void add_reshape(value *x) {
    int rank = 1 + (int)below(4);
    int64_t shape[4], rest = x->want.size, last = below(rank);
    for (int i = 0; i < rank; i++)
        if (i != last) rest /= shape[i] = random_divisor(rest);
    shape[last] = rest;
    reshape(x, rank, shape);
}

static value *swap_axes(value *x, int a, int b) {
    view from = whole_view(&x->want), v = from;
    v.shape[a] = from.shape[b], v.strides[a] = from.strides[b];
    v.shape[b] = from.shape[a], v.strides[b] = from.strides[a];
    value *y = viewed(x, &v);
    EACH_DEVICE(d) y->on[d] = cf_swap_dims(x->on[d], a, b);
    return y;
}

static void add_swap(value *x) {
    int a = (int)below(x->want.rank);
    swap_axes(x, a, (int)below(x->want.rank));
}

static void add_slice(value *x) {
    view v = whole_view(&x->want);
    int axis = (int)below(v.rank);
    int64_t extent = v.shape[axis], step = one_in(3) ? 1 + below(3) : 1;
    int64_t start = below(extent / 2 + 1),
            stop = one_in(2) ? extent : start + below(extent - start + 1);
    bool backwards = one_in(3) && extent;
    v.shape[axis] = (stop - start + step - 1) / step;
    v.offset = (backwards ? extent - 1 - start : start) * v.strides[axis];
    v.strides[axis] *= backwards ? -step : step;
    value *y = viewed(x, &v);
    EACH_DEVICE(d) {
        y->on[d] = cf_slice(backwards ? cf_flip(x->on[d], CF_DIMS(axis)) : x->on[d], axis, start,
                            stop, step);
    }
}

static void add_expand(value *x) {
    view v = whole_view(&x->want);
    int axis = (int)below(v.rank);
    if (v.shape[axis] != 1) return;
    v.shape[axis] = one_in(2) ? 3 : 19;
    v.strides[axis] = 0;
    value *y = viewed(x, &v);
    EACH_DEVICE(d) y->on[d] = cf_expand(x->on[d], shape_of(&y->want));
}

static void add_unfold(value *x) {
    view v = whole_view(&x->want);
    int axis = (int)below(v.rank);
    int64_t size = 1 + below(4), step = 1 + below(3);
    if (v.shape[axis] < size || v.rank > 5) return;
    v.shape[v.rank] = size;
    v.strides[v.rank++] = v.strides[axis];
    v.shape[axis] = (v.shape[axis] - size) / step + 1;
    v.strides[axis] *= step;
    value *y = viewed(x, &v);
    EACH_DEVICE(d) y->on[d] = cf_unfold(x->on[d], axis, size, step);
}

static void add_cat(value *x) {
    value *other = partner(x, x->want.dtype);
    if (!broadcasts_to(&x->want, &other->want) || !broadcasts_to(&other->want, &x->want)) other = x;
    int axis = (int)below(x->want.rank);
    value *y = add_value(reference_cat(&x->want, &other->want, axis), x, other);
    EACH_DEVICE(d) y->on[d] = cf_cat((cf_tensor *[]){x->on[d], other->on[d]}, 2, axis);
}

static void add_reduction(value *x) {
    static cf_tensor *(*const record[])(cf_tensor *, cf_dims, bool) = {cf_sum, cf_prod, cf_min,
                                                                       cf_max};
    x = as_number(x);
    int axis = one_in(2) ? x->want.rank - 1 : (int)below(x->want.rank);
    reference_op op = one_in(2) || x->want.shape[axis] == 0 ? REF_ADD : (reference_op)below(4);
    value *y = add_value(reference_reduce(op, &x->want, axis), x, NULL);
    EACH_DEVICE(d) y->on[d] = record[op](x->on[d], CF_DIMS(axis), true);
    if (one_in(2)) binary((reference_op)below(REF_OPS), x, y);
}

static value *matmul(value *a, value *b) {
    value *y = add_value(reference_matmul(&a->want, &b->want), a, b);
    if (cf_dtype_is_float(a->want.dtype)) y->inexact = y->by_isa = true;
    EACH_DEVICE(d) y->on[d] = cf_matmul(a->on[d], b->on[d]);
    return y;
}

/* One product, or two with a row reduction between them, as in attention. */
static void add_matmul(value *x) {
    int64_t k = random_divisor(x->want.size), n = 1 + below(40);
    if (x->want.size == 0 || x->want.size > 5000) return;
    x = reshape(as_number(x), 2, (int64_t[]){x->want.size / k, k});
    cf_dtype dtype = x->want.dtype;
    value *y = matmul(x, one_in(2) ? add_leaf(dtype, 2, (int64_t[]){k, n})
                                   : swap_axes(add_leaf(dtype, 2, (int64_t[]){n, k}), 0, 1));
    if (one_in(2)) return;
    add_reduction(y);
    y = &values[value_count - 1];
    if (y->want.dtype == dtype) matmul(y, add_leaf(dtype, 2, (int64_t[]){y->want.shape[1], k}));
}

static void grow_graph(void) {
    static void (*const any_rank[])(value *) = {add_cast,    add_cast,   add_cast,  add_binary,
                                                add_binary,  add_binary, add_where, add_reshape,
                                                add_wide_op, add_reshape};
    static void (*const with_axes[])(value *) = {add_swap,      add_swap,      add_slice,
                                                 add_expand,    add_unfold,    add_cat,
                                                 add_reduction, add_reduction, add_reduction};
    value *x = one_in(4) ? &values[below(value_count)] : &values[value_count - 1];
    if (x->want.size > MAX_SIZE) x = &values[0];
    if (one_in(25))
        add_function(x);
    else if (one_in(25))
        add_matmul(x);
    else if (x->want.rank && one_in(2))
        with_axes[below(sizeof with_axes / sizeof *with_axes)](x);
    else
        any_rank[below(sizeof any_rank / sizeof *any_rank)](x);
}

static void compare(uint64_t seed, const value *output, int device) {
    cf_dtype dtype = output->want.dtype;
    const void *got, *peer;
    int first = 0;
    while (output->by_isa && cf_device_get(devices[first], CF_SETTING_ISA) !=
                                 cf_device_get(devices[device], CF_SETTING_ISA))
        first++;
    ck_assert_int_eq(cf_tensor_size(output->on[device]), output->want.size);
    ck_assert_ok(cf_data(output->on[device], &got));
    ck_assert_ok(cf_data(output->on[first], &peer));
    if (device != first && memcmp(got, peer, cf_tensor_bytes(output->on[device])) == 0) return;
    for (int64_t i = 0; i < output->want.size; i++) {
        uint64_t bits = oracle_load(dtype, got, i);
        uint64_t want = output->inexact ? oracle_load(dtype, peer, i) : output->want.bits[i];
        if (bits != want && !oracle_same(dtype, bits, want))
            ck_abort_msg("seed %" PRIu64 ", device %d, %s value %d at %" PRId64 ": %" PRIx64
                         ", not %" PRIx64,
                         seed, device, cf_dtype_name(dtype), (int)(output - values), i, bits, want);
    }
}

static cf_status evaluate(value *const *outputs, int count, int d) {
    cf_tensor *tensors[3];
    for (int i = 0; i < count; i++)
        tensors[i] = outputs[i]->on[d];
    if (!arguments[d]) return cf_eval_all(tensors, (size_t)count);
    cf_function *function;
    cf_status status = cf_function_new(&values[0].on[d], 1, tensors, (size_t)count, &function);
    if (status == CF_OK) status = cf_function_call(function, &arguments[d], tensors);
    cf_function_release(function);
    for (int i = 0; i < count; i++)
        outputs[i]->on[d] = tensors[i];
    return status;
}

/* Returns whether there were values to compare, and not an error. */
static bool check_graph(uint64_t seed) {
    state = seed * 0x2545f4914f6cdd1du;
    value_count = 0;
    cf_scope *scope = cf_scope_open();
    add_first_leaf();
    for (int64_t steps = 1 + below(16); steps > 0; steps--)
        grow_graph();
    int count = 1 + (int)below(3);
    value *outputs[3];
    bool fails = false;
    for (int i = 0; i < count; i++) {
        outputs[i] = &values[i ? below(value_count) : value_count - 1];
        fails |= outputs[i]->want.fails;
    }
    char first_error[512];
    EACH_DEVICE(d) {
        devices[d]->needs_headroom = one_in(2); /* Which of the two programs runs first. */
        cf_status status = evaluate(outputs, count, d);
        ck_assert_msg(status == (fails ? CF_ERR_VALUE : CF_OK), "seed %" PRIu64 ", device %d: %s",
                      seed, d, status ? cf_last_error() : "no error");
        if (fails && d == 0) snprintf(first_error, sizeof first_error, "%s", cf_last_error());
        /* Of two errors, a function meets the one in a constant first. */
        if (fails && !arguments[d]) ck_assert_str_eq(cf_last_error(), first_error);
        for (int i = 0; i < count && !fails; i++)
            compare(seed, outputs[i], d);
    }
    cf_scope_close(scope);
    for (int i = 0; i < value_count; i++)
        reference_free(&values[i].want);
    return !fails;
}

static uint64_t setting(const char *variable, uint64_t otherwise) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

START_TEST(every_device_agrees_with_the_reference) {
    precision = _i < WIDE_BATCHES                      ? CF_PRECISION_WIDE
                : _i < WIDE_BATCHES + HEADROOM_BATCHES ? CF_PRECISION_HEADROOM
                                                       : CF_PRECISION_EXACT;
    EACH_DEVICE(d) {
        devices[d] = test_device(d / 4);
        ck_assert_ok(cf_device_set(devices[d], CF_SETTING_PRECISION, precision));
        ck_assert_ok(cf_device_set(devices[d], CF_SETTING_FUSION, d % 2));
        ck_assert_ok(cf_device_set(devices[d], CF_SETTING_THREADS, d % 4 < 2 ? 1 : 3));
    }
    uint64_t graphs = setting("CASTFUSE_TEST_GRAPHS", 1000) / BATCHES, compared = 0;
    uint64_t first = setting("CASTFUSE_TEST_SEED", 0) + (uint64_t)_i * graphs;
    for (uint64_t seed = first; seed < first + graphs; seed++)
        compared += check_graph(seed);
    ck_assert_uint_ge(compared, graphs * 3 / 4);
    EACH_DEVICE(d) cf_device_release(devices[d]);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("random graphs", &tests);
    tcase_add_loop_test(tests, every_device_agrees_with_the_reference, 0, BATCHES);
    return suite;
}
