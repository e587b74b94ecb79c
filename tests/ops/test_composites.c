/* What only C can ask of the composite ops: structs of options, NULL, ownership, a rounding mode
 * and a failing allocator. tests/python has their values. */
#include "core/integers.h"
#include "core/memory.h"
#include "tests/support/fixture.h"

#include <fenv.h>
#include <math.h>

#define D CF_DIMS

static cf_tensor *ones(cf_dims shape) { return cf_ones(test_on, CF_F32, shape); }

enum { OPS = 24 };

/* Each op, with `x` as its first operand. It is sound for f32[1,2,2,2]. */
static cf_tensor *record(int op, cf_tensor *x) {
    cf_tensor *w = ones(D(1, 2, 1, 1)), *one = ones(D(1)), *square = ones(D(2, 2));
    cf_tensor *rows = x ? cf_reshape(x, D(1, 2, 4)) : x, *bytes = x ? cf_cast(x, CF_U8) : x;
    cf_tensor *first = cf_zeros(test_on, CF_I64, D(1)), *filter = cf_cast(w, CF_U8);
    cf_attention_options masked = CF_ATTENTION_OPTIONS_INIT;
    masked.causal = true;
    masked.window_before = 1;
    masked.lengths = masked.query_offset = first;
    masked.sink = one;
    cf_resize_options crop = CF_RESIZE_OPTIONS_INIT;
    crop.filter = CF_FILTER_CUBIC;
    crop.coordinates = CF_COORDINATES_CROP;
    crop.region = (const double[]){0, 0, 0, 0, 1, 1, 1, 2};
    cf_recurrent_options stepping = CF_RECURRENT_OPTIONS_INIT;
    stepping.lengths = cf_zeros(test_on, CF_I32, D(2));
    stepping.bias = ones(D(8));
    switch (op) {
    case 0: return cf_attention_with(x, x, x, &masked);
    case 1: return cf_attention_scores(x, x, CF_SCORES_WEIGHTS, NULL);
    case 2: return cf_group_norm(x, 1, ones(D(2)), ones(D(2)), 1);
    case 3: return cf_instance_norm(x, NULL, NULL, 1);
    case 4: return cf_rotary_embedding(x, ones(D(2, 1)), ones(D(2, 1)), true);
    case 5: return cf_activate(x, (cf_activation){CF_ACTIVATION_SHRINK, 1, 1});
    case 6: return cf_recurrent(CF_CELL_LSTM, rows, ones(D(4, 4)), ones(D(1, 4)), &stepping).memory;
    case 7: return cf_resize(x, D(1, 2, 3, 5), &crop);
    case 8: return cf_resize(x, D(1, 1, 3, 4), NULL);
    case 9: return cf_grid_sample(x, ones(D(1, 1, 1, 2)), CF_FILTER_CUBIC, CF_EDGES_ZEROS, false);
    case 10: return cf_affine_grid(x ? cf_slice(rows, 2, 0, 3, 1) : x, D(2, 2), false);
    case 11: return cf_deform_conv(x, w, one, ones(D(1, 2, 2, 2)), ones(D(1, 1, 2, 2)), 1, 1, NULL);
    case 12: return cf_col2im(rows, D(5), D(2), NULL);
    case 13: return cf_roi_align(x, ones(D(1, 4)), first, 2, 2, NULL);
    case 14: return cf_roi_max_pool(x, ones(D(1, 4)), first, 2, 2, 1);
    case 15: return cf_non_max_suppression(rows, ones(D(1, 1, 2)), 2, 0.5, -INFINITY, false);
    case 16: return cf_einsum("abii,ij", (cf_tensor *[]){x, square}, 2);
    case 17: return cf_det(x);
    case 18: return cf_dft(x, 1, 67, true, true);
    case 19: return cf_lp_pool(x, 3, D(2, 2), NULL);
    case 20: return cf_max_pool_with_indices(x, D(2, 1), NULL).indices;
    case 21: return cf_quantize_dynamic(x).zero;
    case 22: return cf_conv_integer(bytes, NULL, filter, NULL, 1, NULL);
    default:
        return cf_conv_quantized((cf_quantized){bytes, one, NULL},
                                 (cf_quantized){filter, one, NULL}, first, one, NULL, 1, NULL);
    }
}

START_TEST(an_operand_may_be_null_or_carry_an_error) {
    ck_assert_int_eq(cf_eval(record(_i, ones(D(1, 2, 2, 2)))), CF_OK);
    test_expect_error(record(_i, NULL), CF_ERR_ARGUMENT, "NULL");
    test_expect_error(record(_i, cf_add(ones(D(2)), ones(D(3)))), CF_ERR_SHAPE, "add: cannot");
}
END_TEST

START_TEST(any_allocation_may_fail) {
    cf_tensor *x = ones(D(1, 2, 2, 2));
    bool reached = true;
    for (int nth = 1; reached; nth++) {
        cf_scope *scope = cf_scope_open();
        cf_fail_allocation(nth);
        cf_status status = cf_tensor_status(record(_i, x));
        reached = cf_fail_allocation(0) == 0;
        ck_assert_msg(status == CF_OK || (reached && status == CF_ERR_MEMORY), "%d: %s", nth,
                      cf_last_error());
        cf_scope_close(scope);
    }
}
END_TEST

START_TEST(a_mistake_is_carried_by_every_result) {
    cf_tensor *x = ones(D(1, 1, 1));
    cf_recurrent_result y = cf_recurrent((cf_cell)7, x, x, x, NULL);
    cf_tensor *results[] = {y.outputs, y.state, y.memory};
    for (size_t i = 0; i < CF_COUNT(results); i++)
        test_expect_error(results[i], CF_ERR_ARGUMENT, "recurrent: the cell is 7");
}
END_TEST

START_TEST(options_may_be_newer_but_not_unset) {
    cf_tensor *x = cf_iota(test_on, CF_F32, 2);
    struct {
        cf_resize_options known;
        double later;
    } newer = {CF_RESIZE_OPTIONS_INIT, 1};
    newer.known.size = sizeof newer;
    newer.known.filter = CF_FILTER_LINEAR;
    ck_assert_floats(cf_resize(x, D(4), &newer.known), 0, 0.25f, 0.75f, 1);
    test_expect_error(cf_resize(x, D(4), &(cf_resize_options){0}), CF_ERR_ARGUMENT, "_INIT");
    x = ones(D(1, 1, 1, 1));
    test_expect_error(cf_attention_with(x, x, x, &(cf_attention_options){0}), CF_ERR_ARGUMENT,
                      "_INIT");
}
END_TEST

/* Of 6 resized to 5, element 2 lies on a tie, which any other rounding of 5 / 6 would break. */
START_TEST(the_callers_rounding_mode_moves_no_tap) {
    static const int modes[] = {FE_UPWARD, FE_DOWNWARD};
    cf_tensor *x = cf_iota(test_on, CF_F32, 6);
    fesetround(modes[_i]);
    cf_tensor *y = cf_resize(x, D(5), NULL);
    ck_assert_int_eq(fegetround(), modes[_i]);
    fesetround(FE_TONEAREST);
    ck_assert_floats(y, 0, 1, 2, 4, 5);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("composites", &tests);
    tcase_add_loop_test(tests, an_operand_may_be_null_or_carry_an_error, 0, OPS);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, OPS);
    tcase_add_test(tests, a_mistake_is_carried_by_every_result);
    tcase_add_test(tests, options_may_be_newer_but_not_unset);
    tcase_add_loop_test(tests, the_callers_rounding_mode_moves_no_tap, 0, 2);
    return suite;
}
