/* Every chain of two casts in each pair of modes, as the optimiser leaves it, against exact casts
 * done one at a time. */
#include "core/integers.h"
#include "ops/function.h"
#include "tests/support/oracle.h"
#include "tests/support/samples.h"
#include "tests/support/suite.h"

#include <inttypes.h>
#include <math.h>

enum { COUNT = 256 };

typedef struct {
    cf_dtype from, mid, to;
    cf_cast_mode first, second;
} chain;

static uint64_t samples[TEST_MOST_SAMPLES];
static int sample_count;

static void fail_chain(chain c, const char *what, uint64_t bits) {
    ck_abort_msg("%s -> %s (mode %d) -> %s (mode %d): %s %#" PRIx64, cf_dtype_name(c.from),
                 cf_dtype_name(c.mid), c.first, cf_dtype_name(c.to), c.second, what, bits);
}

/* Judged by trying values, and not by the table that the optimiser reads. */
static bool first_step_is_lossless(chain c) {
    for (int i = sample_count - 1; i >= 0; i--) {
        uint64_t bits = oracle_load(c.from, samples, i), result;
        if (!oracle_cast(c.from, bits, c.mid, c.first, CF_ROUND_NEAREST, &result)) return false;
        long double before = oracle_value(c.from, bits), after = oracle_value(c.mid, result);
        bool same = before == after && !signbit(before) == !signbit(after);
        if (!same && !(isnan(before) && isnan(after))) return false;
    }
    return true;
}

/* Every value of a byte; or the special ones and then a fresh draw from the samples. */
static void draw_values(cf_dtype dtype, uint64_t *state, uint64_t values[COUNT]) {
    static const double special[] = {0, -0.0, 1, -1, 0.5, 255, 256, -129, INFINITY, -INFINITY, NAN};
    for (int i = 0; i < COUNT; i++) {
        int pick = sample_count == COUNT ? i : (int)(test_random_bits(state) % sample_count);
        values[i] = oracle_load(dtype, samples, pick);
        if (sample_count > COUNT && i < (int)CF_COUNT(special))
            values[i] = oracle_bits(dtype, special[i]);
    }
}

static cf_function *record(cf_device *device, chain c) {
    cf_scope *scope = cf_scope_open();
    cf_tensor *x = cf_placeholder(device, c.from, CF_DIMS(COUNT));
    cf_tensor *y = cf_cast_with(cf_cast_with(x, c.mid, c.first), c.to, c.second);
    cf_function *function;
    if (cf_function_new(&x, 1, &y, 1, &function) != CF_OK) fail_chain(c, cf_last_error(), 0);
    cf_scope_close(scope);
    return function;
}

static int casts_computed(const cf_function *function) {
    const cf_plan *plan = function->compiled->plain->plan;
    int casts = 0;
    for (int i = 0; i < plan->step_count; i++)
        for (int k = 0; k < plan->steps[i].nodes.count; k++)
            casts += plan->graph.nodes[plan->steps[i].nodes.at[k]].op == CF_OP_CAST;
    return casts;
}

static cf_status run(const cf_function *function, const void *input, void *output) {
    return cf_function_run(function, &input, &output);
}

/* The values that a checked cast refuses are left out, and then one of them is put back. */
static void check_values(const cf_function *function, chain c, const uint64_t values[COUNT]) {
    uint64_t input[COUNT], output[COUNT], wanted[COUNT];
    int good = 0, bad = -1;
    for (int i = 0; i < COUNT; i++) {
        if (oracle_cast(c.from, values[i], c.mid, c.first, CF_ROUND_NEAREST, &wanted[good]) &&
            oracle_cast(c.mid, wanted[good], c.to, c.second, CF_ROUND_NEAREST, &wanted[good]))
            oracle_store(c.from, input, good++, values[i]);
        else
            bad = i;
    }
    for (int i = good; i < COUNT; i++)
        oracle_store(c.from, input, i, good ? oracle_load(c.from, input, 0) : values[bad]);
    if (good && run(function, input, output) != CF_OK) fail_chain(c, cf_last_error(), 0);
    for (int i = 0; i < good; i++)
        if (!oracle_same(c.to, oracle_load(c.to, output, i), wanted[i]))
            fail_chain(c, "is wrong for", oracle_load(c.from, input, i));
    if (bad < 0) return;
    oracle_store(c.from, input, COUNT - 1, values[bad]);
    if (run(function, input, output) != CF_ERR_VALUE) fail_chain(c, "must fail for", values[bad]);
}

START_TEST(a_chain_equals_its_casts_and_drops_a_lossless_one) {
    chain c = {.from = _i};
    cf_device *device = test_device(_i % TEST_BACKENDS);
    ck_assert_ok(cf_device_set(device, CF_SETTING_FUSION, 1));
    sample_count = test_samples(c.from, samples);
    uint64_t state = c.from, values[COUNT];
    int lossless_steps = 0;
    for (c.mid = 0; c.mid < (cf_dtype)ORACLE_DTYPES; c.mid++) {
        for (c.first = 0; c.first <= CF_CAST_CHECKED; c.first++) {
            bool lossless = first_step_is_lossless(c);
            lossless_steps += lossless;
            for (int second_step = 0; second_step < 3 * ORACLE_DTYPES; second_step++) {
                c.to = second_step / 3;
                c.second = second_step % 3;
                if (c.second == CF_CAST_DEFAULT) draw_values(c.from, &state, values);
                cf_function *function = record(device, c);
                if (lossless && casts_computed(function) > 1) fail_chain(c, "keeps its casts:", 2);
                check_values(function, c, values);
                cf_function_release(function);
            }
        }
    }
    ck_assert_int_ge(lossless_steps, 2);
    cf_device_release(device);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("cast chains", &tests);
    tcase_add_loop_test(tests, a_chain_equals_its_casts_and_drops_a_lossless_one, 0, ORACLE_DTYPES);
    return suite;
}
