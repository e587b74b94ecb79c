/* What the planner removes and fuses. test_random_graphs.c checks that the values survive it. */
#include "exec/loop.h"
#include "tests/support/fixture.h"
#include "tests/support/plans.h"

static cf_tensor *matrix(cf_dtype dtype) { return test_zeros(test_on, dtype, CF_DIMS(24, 40)); }
static cf_tensor *via(cf_tensor *x, cf_dtype mid, cf_dtype to) {
    return cf_cast(cf_cast(x, mid), to);
}

static const struct {
    cf_dtype from, mid, to;
    cf_cast_mode last;
    int eliminated;
    cf_reason why;
} chains[] = {
    {CF_F32, CF_F32, CF_F32, CF_CAST_DEFAULT, 2, CF_WHY_SAME_DTYPE},
    {CF_F16, CF_F32, CF_F16, CF_CAST_DEFAULT, 2, CF_WHY_ROUND_TRIP},
    {CF_U8, CF_F16, CF_F32, CF_CAST_DEFAULT, 1, CF_WHY_EXACT_STEP},
    {CF_I64, CF_I32, CF_U8, CF_CAST_DEFAULT, 1, CF_WHY_LOW_BITS},
    {CF_I32, CF_F64, CF_U8, CF_CAST_DEFAULT, 1, CF_WHY_EXACT_STEP},
    {CF_U8, CF_I32, CF_U8, CF_CAST_CHECKED, 2, CF_WHY_ROUND_TRIP},
    {CF_F8E5M2, CF_F32, CF_F8E5M2, CF_CAST_SATURATE, 1, CF_WHY_EXACT_STEP},
    {CF_F32, CF_F16, CF_F32, CF_CAST_DEFAULT, 0, CF_WHY_OUTPUT},
    {CF_F64, CF_F32, CF_F16, CF_CAST_DEFAULT, 0, CF_WHY_OUTPUT},
    {CF_I64, CF_I32, CF_U8, CF_CAST_CHECKED, 0, CF_WHY_OUTPUT},
};

START_TEST(a_cast_goes_only_with_a_proof) {
    cf_tensor *mid = cf_cast(matrix(chains[_i].from), chains[_i].mid);
    test_plan_facts facts = PLAN(cf_cast_with(mid, chains[_i].to, chains[_i].last));
    ck_assert_int_eq(facts.casts[CF_CAST_ELIMINATED], chains[_i].eliminated);
    ck_assert_int_eq(facts.casts[CF_CAST_FUSED], 2 - chains[_i].eliminated);
    ck_assert_int_eq(facts.kernels, 1);
    ck_assert_reason(facts, chains[_i].why);
}
END_TEST

START_TEST(values_are_tracked_through_views_gathers_and_choices) {
    cf_tensor *a = cf_cast(matrix(CF_F16), CF_F32), *b = cf_cast(matrix(CF_F16), CF_F32);
    cf_tensor *rows = test_zeros(test_on, CF_I64, CF_DIMS(5));
    cf_tensor *picked = cf_select(cf_transpose(cf_where(matrix(CF_BOOL), a, b)), 0, rows);
    ck_assert_int_eq(PLAN(cf_cast(picked, CF_F16)).casts[CF_CAST_ELIMINATED], 3);
    cf_tensor *filled = cf_where(matrix(CF_BOOL), a, cf_float(-2));
    ck_assert_int_eq(PLAN(cf_cast(filled, CF_F16)).casts[CF_CAST_ELIMINATED], 2);
}
END_TEST

START_TEST(an_op_narrows_when_rounding_twice_is_harmless) {
    cf_tensor *a = cf_cast(matrix(CF_F32), CF_F64), *b = cf_cast(matrix(CF_F32), CF_F64);
    test_plan_facts facts = PLAN(cf_cast(cf_div(a, b), CF_F32));
    ck_assert_int_eq(facts.casts[CF_CAST_ELIMINATED], 3);
    ck_assert_reason(facts, CF_WHY_NARROWED);
    ck_assert_int_eq(PLAN(cf_cast(cf_mul(a, cf_float(0.25)), CF_F32)).casts[CF_CAST_FUSED], 0);
    ck_assert_int_eq(PLAN(cf_cast(cf_mul(a, cf_float(0.1)), CF_F32)).casts[CF_CAST_FUSED], 2);
    ck_assert_int_eq(PLAN(cf_cast(cf_exp(a), CF_F32)).casts[CF_CAST_FUSED], 2);
    facts = PLAN(cf_cast_with(cf_add(a, b), CF_F32, CF_CAST_SATURATE));
    ck_assert_int_eq(facts.casts[CF_CAST_FUSED], 3);
}
END_TEST

START_TEST(a_ladder_of_casts_keeps_its_two_ends) {
    cf_tensor *wide = via(via(matrix(CF_I8), CF_I32, CF_F32), CF_F64, CF_F32);
    test_plan_facts facts = PLAN(via(cf_mul(wide, cf_float(0.125)), CF_F32, CF_F16));
    ck_assert_int_eq(facts.casts[CF_CAST_ELIMINATED], 4);
    ck_assert_int_eq(facts.casts[CF_CAST_FUSED], 2);
    ck_assert_int_eq(facts.kernels, 1);
}
END_TEST

START_TEST(a_narrowed_op_keeps_its_scalar_in_its_kernel) {
    cf_dtype narrow = _i ? CF_F32 : CF_F16, wide = _i ? CF_F64 : CF_F32;
    test_plan_facts facts =
        PLAN(cf_cast(cf_mul(cf_cast(matrix(narrow), wide), cf_float(0.5)), narrow));
    ck_assert_int_eq(facts.casts[CF_CAST_ELIMINATED], 2);
    ck_assert_int_eq(facts.kernels, 1);
}
END_TEST

START_TEST(duplicates_are_computed_once) {
    cf_tensor *x = matrix(CF_F32), *y = matrix(CF_F32);
    test_plan_facts facts = PLAN(cf_sub(cf_cumsum(cf_add(x, y), 0), cf_cumsum(cf_add(y, x), 0)));
    ck_assert_int_eq(facts.kernels, 3);
    ck_assert_reason(facts, CF_WHY_DUPLICATE);
}
END_TEST

START_TEST(views_broadcasts_and_several_outputs_make_one_kernel) {
    cf_tensor *x = cf_cast(matrix(CF_F16), CF_F32), *row = test_zeros(test_on, CF_F16, CF_DIMS(40));
    cf_tensor *sum = cf_add(x, cf_cast(row, CF_F32));
    cf_tensor *turned = cf_reshape(cf_transpose(cf_exp(sum)), CF_DIMS(-1));
    ck_assert_int_eq(PLAN(cf_slice(cf_flip(cf_exp(sum), CF_DIMS(0)), 1, 3, 30, 2)).kernels, 1);
    ck_assert_int_eq(PLAN(cf_neg(turned), sum).kernels, 1);
    test_plan_facts facts = PLAN(cf_exp(sum), sum, cf_cast(sum, CF_I8), cf_abs(x));
    ck_assert_int_eq(facts.kernels, 1);
    ck_assert_int_eq(facts.workspace, 0);
}
END_TEST

START_TEST(softmax_and_norms_are_one_kernel_each) {
    cf_tensor *x = matrix(CF_F16), *gain = test_zeros(test_on, CF_F16, CF_DIMS(40));
    ck_assert_int_eq(PLAN(cf_softmax(cf_mul(x, x), -1)).kernels, 1);
    ck_assert_int_eq(PLAN(cf_softmax(x, 0)).kernels, 1);
    ck_assert_int_eq(PLAN(cf_layer_norm(cf_add(x, x), -1, gain, gain, 1e-5)).kernels, 1);
    ck_assert_int_eq(PLAN(cf_cast(cf_rms_norm(x, -1, gain, 1e-5), CF_F8E4M3FN)).kernels, 1);
}
END_TEST

START_TEST(a_matmul_takes_casts_and_an_epilogue) {
    cf_tensor *bias = test_zeros(test_on, CF_F16, CF_DIMS(24));
    cf_tensor *product = cf_matmul(matrix(CF_F16), cf_transpose(matrix(CF_F16)));
    test_plan_facts facts = PLAN(cf_gelu(cf_add(product, bias)));
    ck_assert_int_eq(facts.kernels, 1);
    ck_assert_int_eq(facts.workspace, 0);
}
END_TEST

/* Small integers keep every sum exact, so plain loops give the very same floats. */
START_TEST(a_matmul_dequantises_a_panel_at_a_time) {
    enum { K = 320, N = 449 };
    bool transposed = _i & 1;
    int64_t m = _i & 2 ? 37 : 1, block = _i & 4 ? 32 : K;
    static int8_t q[K * N];
    static float a[37 * K], scales[K / 32 * N], want[37 * N];
    for (int i = 0; i < K * N; i++)
        q[i] = (int8_t)(i * 7 % 23 - 11);
    for (int i = 0; i < m * K; i++)
        a[i] = (float)(i * 5 % 9 - 4);
    for (int i = 0; i < K / block * N; i++)
        scales[i] = (float)(1 + i % 5);
    for (int64_t i = 0; i < m * N * K; i++) {
        int64_t k = i % K, n = i / K % N, row = i / K / N;
        float weight = transposed ? (float)q[n * K + k] * scales[n * (K / block) + k / block]
                                  : (float)q[k * N + n] * scales[k / block * N + n];
        want[row * N + n] = (k ? want[row * N + n] : 0) + a[row * K + k] * weight;
    }
    cf_tensor *b = cf_dequantize(
        cf_from_data(test_on, CF_I8,
                     transposed ? CF_DIMS(N, K / block, block) : CF_DIMS(K / block, block, N), q),
        cf_from_data(test_on, CF_F32,
                     transposed ? CF_DIMS(N, K / block, 1) : CF_DIMS(K / block, 1, N), scales),
        NULL);
    b = transposed ? cf_transpose(cf_reshape(b, CF_DIMS(N, K))) : cf_reshape(b, CF_DIMS(K, N));
    cf_tensor *y = cf_matmul(cf_from_data(test_on, CF_F32, CF_DIMS(m, K), a), b);
    test_plan_facts facts = PLAN(y);
    ck_assert_int_eq(facts.kernels, 1);
    ck_assert_int_eq(facts.workspace, 0);
    test_has_floats(y, want, (size_t)m * N);
}
END_TEST

START_TEST(attention_that_is_spelled_out_stores_no_scores) {
    cf_tensor *q = test_zeros(test_on, CF_F16, CF_DIMS(2, 3, 50, 8));
    cf_tensor *mask = test_zeros(test_on, CF_F16, CF_DIMS(2, 1, 1, 50));
    cf_tensor *scores = cf_add(cf_mul(cf_matmul(q, cf_transpose(q)), cf_float(0.5)), mask);
    test_plan_facts facts = PLAN(cf_swap_dims(cf_matmul(cf_softmax(scores, -1), q), 1, 2));
    ck_assert_int_eq(facts.kinds, 1 << CF_STEP_ATTENTION);
    ck_assert_int_eq(facts.workspace, 0);
}
END_TEST

START_TEST(parts_are_written_straight_into_a_concatenation) {
    cf_tensor *parts[] = {cf_exp(matrix(CF_F32)), cf_softmax(matrix(CF_F32), 1)};
    test_plan_facts facts = PLAN(cf_cat(parts, 2, 1));
    ck_assert_int_eq(facts.kernels, 2);
    ck_assert_int_eq(facts.workspace, 0);
}
END_TEST

START_TEST(a_concatenation_inside_another_is_not_stored) {
    cf_tensor *x = cf_from_data(test_on, CF_F32, CF_DIMS(2, 1), (float[]){1, 2});
    cf_tensor *inner = cf_cat((cf_tensor *[]){x, cf_neg(x)}, 2, 0);
    cf_tensor *beside = cf_from_data(test_on, CF_F32, CF_DIMS(4, 1), (float[]){5, 6, 7, 8});
    cf_tensor *outer = cf_cat((cf_tensor *[]){beside, inner}, 2, 1);
    ck_assert_int_eq(PLAN(outer).workspace, 0);
    ck_assert_reason(PLAN(outer), CF_WHY_NESTED);
    ck_assert_int_gt(PLAN(outer, cf_exp(inner)).workspace, 0);
    ck_assert_floats(outer, 5, 1, 6, 2, 7, -1, 8, -2);
}
END_TEST

START_TEST(reductions_of_the_same_long_rows_share_a_pass) {
    cf_tensor *x = test_zeros(test_on, CF_F32, CF_DIMS(2, 70000));
    cf_tensor *sum = cf_sum(x, CF_DIMS(1), true);
    ck_assert_int_eq(PLAN(cf_add(sum, cf_max(cf_abs(x), CF_DIMS(1), true))).kernels, 2);
    ck_assert_int_eq(PLAN(cf_max(cf_sub(x, sum), CF_DIMS(1), true)).kernels, 4);
}
END_TEST

START_TEST(each_boundary_says_why) {
    cf_tensor *x = matrix(CF_F32), *e = cf_exp(x), *n = matrix(CF_I32);
    ck_assert_reason(PLAN(cf_add(e, cf_flip(e, CF_NO_DIMS))), CF_WHY_MANY_VIEWS);
    ck_assert_reason(PLAN(cf_add(x, cf_exp(cf_slice(x, 0, 0, 1, 1)))), CF_WHY_BROADCAST);
    ck_assert_reason(PLAN(cf_matmul(e, cf_transpose(x))), CF_WHY_MATMUL_OPERAND);
    ck_assert_reason(PLAN(cf_sort(e, 0, false)), CF_WHY_LIBRARY_OPERAND);
    ck_assert_reason(PLAN(cf_slice(cf_div(n, n), 0, 0, 2, 1)), CF_WHY_CHECKED_WHOLE);
    ck_assert_reason(PLAN(cf_sum(cf_sum(x, CF_DIMS(0), false), CF_NO_DIMS, false)),
                     CF_WHY_OTHER_ROWS);
    ck_assert_reason(PLAN(cf_slice(cf_reshape(cf_transpose(x), CF_DIMS(-1)), 0, 5, 77, 1)),
                     CF_WHY_TANGLED_VIEW);
    test_plan_facts facts = PLAN(cf_sort(cf_cast(x, CF_I32), 0, false));
    ck_assert_int_eq(facts.casts[CF_CAST_STANDALONE], 1);
}
END_TEST

/* Every link of a chain of views is read. Repeating the chain in each reader would be quadratic. */
START_TEST(a_crowded_chain_of_views_is_cut) {
    enum { LINKS = 1000 };
    cf_tensor *x = matrix(CF_F32), *readers[LINKS];
    for (int i = 0; i < LINKS; i++) {
        x = cf_as_strided(x, CF_DIMS(_i ? 1000 + i : 2000 - i), CF_DIMS(0), 0);
        readers[i] = cf_neg(x);
    }
    ck_assert_int_gt(test_plan(readers, LINKS).workspace, 0);
}
END_TEST

START_TEST(outputs_along_a_chain_of_reshapes_are_all_its_start) {
    cf_tensor *x = cf_neg(cf_iota(test_on, CF_F32, 6)), *links[5];
    for (int i = 0; i < 5; i++)
        links[(i * 2 + 1) % 5] = x = cf_reshape(x, CF_DIMS(2 + i % 2, -1));
    ck_assert_reason(test_plan(links, 5), CF_WHY_SAME_ELEMENTS);
    ck_assert_ok(cf_eval_all(links, 5));
    for (int i = 0; i < 5; i++)
        ck_assert_floats(links[i], 0, -1, -2, -3, -4, -5);
}
END_TEST

START_TEST(the_workspace_is_reused) {
    cf_tensor *x = matrix(CF_F32);
    for (int i = 0; i < 50; i++)
        x = cf_cumsum(x, i % 2);
    ck_assert_int_eq(PLAN(x).workspace, 2 * 24 * 40 * sizeof(float));
}
END_TEST

START_TEST(with_fusion_off_every_op_is_a_kernel) {
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_FUSION, 0));
    test_plan_facts facts = PLAN(cf_neg(via(matrix(CF_F16), CF_F32, CF_F16)));
    ck_assert_int_eq(facts.kernels, 3);
    ck_assert_int_eq(facts.casts[CF_CAST_STANDALONE], 2);
}
END_TEST

START_TEST(a_new_shape_or_scalar_compiles_nothing) {
    int64_t compiled = 0;
    for (int i = 0; i < 20; i++) {
        cf_tensor *x = cf_cast(test_zeros(test_on, CF_F16, CF_DIMS(2 + i, 17 + 31 * i)), CF_F32);
        ck_assert_ok(cf_eval(cf_softmax(cf_mul(x, cf_float(1.0 / (3 + i))), -1)));
        if (i == 0) compiled = cf_loops_compiled();
    }
    ck_assert_int_gt(compiled, 0);
    ck_assert_int_eq(cf_loops_compiled(), compiled);
}
END_TEST

START_TEST(wide_precision_rounds_only_the_outputs) {
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_FUSION, _i));
    for (int wide = 0; wide < 2; wide++) {
        ck_assert_ok(cf_device_set(test_on, CF_SETTING_PRECISION, wide));
        cf_tensor *x =
            cf_cast(cf_from_data(test_on, CF_F32, CF_DIMS(2), (float[]){2048, 2}), CF_F16);
        ck_assert_ok(cf_eval(x));
        cf_tensor *y = cf_sub(cf_flip(cf_add(x, cf_int(1)), CF_NO_DIMS), cf_flip(x, CF_NO_DIMS));
        ck_assert_floats(cf_cast(y, CF_F32), 1, wide ? 1 : 0); /* 2049 is not an f16. */
    }
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("plans", &tests);
    tcase_add_loop_test(tests, a_cast_goes_only_with_a_proof, 0, CF_COUNT(chains));
    tcase_add_test(tests, values_are_tracked_through_views_gathers_and_choices);
    tcase_add_test(tests, an_op_narrows_when_rounding_twice_is_harmless);
    tcase_add_test(tests, a_ladder_of_casts_keeps_its_two_ends);
    tcase_add_loop_test(tests, a_narrowed_op_keeps_its_scalar_in_its_kernel, 0, 2);
    tcase_add_test(tests, duplicates_are_computed_once);
    tcase_add_test(tests, views_broadcasts_and_several_outputs_make_one_kernel);
    tcase_add_test(tests, softmax_and_norms_are_one_kernel_each);
    tcase_add_test(tests, a_matmul_takes_casts_and_an_epilogue);
    tcase_add_loop_test(tests, a_matmul_dequantises_a_panel_at_a_time, 0, 8);
    tcase_add_test(tests, attention_that_is_spelled_out_stores_no_scores);
    tcase_add_test(tests, parts_are_written_straight_into_a_concatenation);
    tcase_add_test(tests, a_concatenation_inside_another_is_not_stored);
    tcase_add_test(tests, reductions_of_the_same_long_rows_share_a_pass);
    tcase_add_test(tests, each_boundary_says_why);
    tcase_add_loop_test(tests, a_crowded_chain_of_views_is_cut, 0, 2);
    tcase_add_test(tests, outputs_along_a_chain_of_reshapes_are_all_its_start);
    tcase_add_test(tests, the_workspace_is_reused);
    tcase_add_test(tests, with_fusion_off_every_op_is_a_kernel);
    tcase_add_test(tests, a_new_shape_or_scalar_compiles_nothing);
    tcase_add_loop_test(tests, wide_precision_rounds_only_the_outputs, 0, 2);
    return suite;
}
