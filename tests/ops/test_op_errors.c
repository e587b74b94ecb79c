/* What ops say about bad input, and what they do when memory runs out. */
#include "core/memory.h"
#include "tests/support/op_table.h"

#include <math.h>

#define D CF_DIMS

static cf_tensor *zeros(cf_dtype dtype, cf_dims shape) { return cf_zeros(test_on, dtype, shape); }

typedef struct {
    cf_tensor *result;
    cf_status status;
    const char *words;
} mistake;

static void expect_all(const mistake *mistakes, int count) {
    for (int i = 0; i < count; i++)
        test_expect_error(mistakes[i].result, mistakes[i].status, mistakes[i].words);
}

START_TEST(operands_are_checked) {
    cf_device *other = test_device(0);
    cf_tensor *x = zeros(CF_F32, D(2, 3)), *bytes = zeros(CF_U8, D(3)),
              *far = cf_to_device(x, other);
    cf_device_release(other);
    cf_tensor *mask = zeros(CF_BOOL, D(3)), *text = zeros(CF_STRING, D(3));
    const mistake mistakes[] = {
        {cf_add(x, zeros(CF_F16, D(4))), CF_ERR_SHAPE,
         "add: cannot broadcast f32[2,3] with f16[4]"},
        {cf_greater(x, zeros(CF_F32, D(2))), CF_ERR_SHAPE,
         "greater: cannot broadcast f32[2,3] with f32[2]"},
        {cf_where(mask, cf_int(1), zeros(CF_I8, D(2))), CF_ERR_SHAPE,
         "where: cannot broadcast bool[3] with i8[2]"},
        {cf_gelu(cf_sum(cf_mul(NULL, x), D(9), true)), CF_ERR_ARGUMENT, "mul: operand 0 is NULL"},
        {cf_sub(x, far), CF_ERR_DEVICE, "sub: f32[2,3] and f32[2,3] are on different devices"},
        {cf_add(cf_int(1), cf_float(2)), CF_ERR_DEVICE, "add: no operand is on a device"},
        {cf_exp(cf_float(2)), CF_ERR_DEVICE, "exp: no operand is on a device"},
        {cf_add(bytes, cf_int(300)), CF_ERR_VALUE, "add: the number 300 does not fit u8"},
        {cf_clamp(bytes, cf_int(-1), NULL), CF_ERR_VALUE, "clamp: the number -1 does not fit u8"},
        {cf_mask_fill(bytes, mask, cf_float(NAN)), CF_ERR_VALUE,
         "mask_fill: the number NaN does not fit u8"},
        {cf_mask_fill(bytes, mask, x), CF_ERR_SHAPE,
         "mask_fill: cannot broadcast the value f32[2,3]"},
        {cf_bitwise_and(x, bytes), CF_ERR_DTYPE, "bitwise_and: not defined on f32[2,3]"},
        {cf_add(zeros(CF_U64, D(1)), zeros(CF_I8, D(1))), CF_ERR_DTYPE,
         "add: cannot mix u64[1] with i8[1]: no dtype holds both"},
        {cf_equal(text, cf_int(1)), CF_ERR_DTYPE,
         "equal: cannot mix string[3] with the bare number"},
        {cf_logical_or(text, mask), CF_ERR_DTYPE, "logical_or: not defined on string[3]"},
        {cf_where(bytes, x, x), CF_ERR_DTYPE, "where: the condition must be bool, not u8[3]"},
        {cf_cast(x, (cf_dtype)99), CF_ERR_DTYPE, "cast: 99 is not a dtype"},
        {cf_cast_with(x, CF_I8, (cf_cast_mode)3), CF_ERR_ARGUMENT, "cast: 3 is not a cast mode"},
        {cf_bitcast(x, CF_I64), CF_ERR_DTYPE, "f32[2,3] have 32 bits, but i64 has 64"},
        {cf_layer_norm(x, 1, zeros(CF_F32, D(2)), NULL, 0), CF_ERR_SHAPE,
         "layer_norm: cannot broadcast the scale f32[2]"},
        {cf_div(bytes, bytes), CF_ERR_VALUE, "div"},
        {cf_pow(zeros(CF_I32, D(1)), cf_int(-1)), CF_ERR_VALUE, "pow"},
    };
    expect_all(mistakes, TEST_COUNT(mistakes));
}
END_TEST

START_TEST(shapes_and_axes_are_checked) {
    cf_tensor *x = zeros(CF_F32, D(2, 3)), *row = zeros(CF_F32, D(3));
    cf_tensor *deep = zeros(CF_F32, D(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1));
    const mistake mistakes[] = {
        {cf_sum(x, D(2), false), CF_ERR_SHAPE, "sum: f32[2,3] has no axis 2"},
        {cf_mean(x, D(1, -1), false), CF_ERR_SHAPE, "mean: axis 1 of f32[2,3] is named twice"},
        {cf_softmax(x, -3), CF_ERR_SHAPE, "softmax: f32[2,3] has no axis -3"},
        {cf_max_with_indices(x, D(INT64_MIN), true).indices, CF_ERR_SHAPE,
         "max_with_indices: f32[2,3] has no axis"},
        {cf_topk_with_indices(x, 4, 1, true).values, CF_ERR_SHAPE,
         "cannot take 4 along axis 1 of f32[2,3]"},
        {cf_reshape(x, D(4, -1)), CF_ERR_SHAPE,
         "reshape: cannot lay the 6 elements of f32[2,3] out as f32[4,-1]"},
        {cf_reshape(x, D(-1, -1)), CF_ERR_SHAPE, "reshape: cannot lay"},
        {cf_reshape(x, D(0, -1)), CF_ERR_SHAPE, "reshape: cannot lay"},
        {cf_reshape(x, D(INT64_MAX, 2)), CF_ERR_LIMIT, "too large"},
        {cf_reshape(x, cf_dims_of(NULL, 2)), CF_ERR_ARGUMENT,
         "reshape: the extents are not a list"},
        {cf_transpose(row), CF_ERR_SHAPE, "transpose: f32[3] has no axis -2"},
        {cf_permute(x, D(1)), CF_ERR_SHAPE, "permute: f32[2,3] needs 2 axes, not 1"},
        {cf_expand(x, D(4, 3)), CF_ERR_SHAPE,
         "expand: cannot broadcast the operand f32[2,3] to f32[4,3]"},
        {cf_slice(x, 0, 0, 1, 0), CF_ERR_ARGUMENT, "slice: the step on axis 0 is 0"},
        {cf_unfold(x, 1, 4, 1), CF_ERR_SHAPE, "unfold: a window of 4 does not fit axis 1"},
        {cf_unfold(deep, 0, 1, 1), CF_ERR_LIMIT, "unfold: needs one more axis"},
        {cf_as_strided(x, D(3), D(INT64_MAX), 0), CF_ERR_SHAPE, "reaches past the elements"},
        {cf_as_strided(x, D(3), D(-1), 1), CF_ERR_SHAPE, "reaches before the elements"},
        {cf_repeat_dim(x, 0, INT64_MAX), CF_ERR_LIMIT, "repeat_dim"},
        {cf_cat(NULL, 0, 0), CF_ERR_ARGUMENT, "cat: cannot join 0 parts"},
        {cf_cat((cf_tensor *[]){x, row}, 2, 0), CF_ERR_SHAPE,
         "cat: cannot join f32[2,3] with part 1, f32[3]"},
        {cf_pad(x, D(0), D(0), NULL), CF_ERR_SHAPE, "pad: f32[2,3] needs 2 counts"},
        {cf_pad(row, D(-2), D(-2), NULL), CF_ERR_SHAPE, "crop more than axis 0"},
        {cf_pad(row, D(INT64_MAX), D(INT64_MAX), NULL), CF_ERR_LIMIT, "pad"},
        {cf_pad(row, D(1), D(1), row), CF_ERR_SHAPE, "pad: the value must be one element"},
        {cf_slice_assign(x, D(0), D(1), D(1), x), CF_ERR_SHAPE,
         "slice_assign: cannot broadcast the values"},
    };
    expect_all(mistakes, TEST_COUNT(mistakes));
}
END_TEST

START_TEST(indices_and_new_tensors_are_checked) {
    cf_tensor *x = zeros(CF_F32, D(2, 3)), *one = cf_int(1);
    cf_tensor *pairs = cf_from_data(test_on, CF_I8, D(2, 2), (int8_t[]){1, 2, 0, 3});
    const mistake mistakes[] = {
        {cf_gather(x, 0, zeros(CF_I32, D(2))), CF_ERR_SHAPE,
         "gather: the indices i32[2] do not fit f32[2,3]"},
        {cf_gather(x, 0, zeros(CF_I32, D(2, 4))), CF_ERR_SHAPE,
         "only the indexed axis may be longer"},
        {cf_gather_nd(x, zeros(CF_I32, D(3)), 0), CF_ERR_SHAPE, "more coordinates than axes"},
        {cf_gather_nd(x, zeros(CF_I32, D(3, 1)), 1), CF_ERR_SHAPE, "the batch axes must be equal"},
        {cf_gather_nd(x, pairs, 0), CF_ERR_VALUE,
         "the index 3 at position [1,1] is out of range for axis 1, of extent 3"},
        {cf_scatter_nd(x, pairs, one, CF_UPDATE_MAX), CF_ERR_VALUE, "scatter_nd: the index 3"},
        {cf_scatter_nd(x, pairs, one, (cf_update)6), CF_ERR_ARGUMENT, "6 is not a cf_update"},
        {cf_select(x, 0, cf_uint(UINT64_MAX)), CF_ERR_VALUE,
         "select: the index 18446744073709551615"},
        {cf_select(zeros(CF_F32, D(0, 2)), 1, pairs), CF_ERR_VALUE,
         "the index 2 at position [0,1]"},
        {cf_select(zeros(CF_F32, D(0, 2)), 0, cf_int(0)), CF_ERR_VALUE, "of extent 0"},
        {cf_zeros(NULL, CF_F32, D(1)), CF_ERR_ARGUMENT, "zeros: the device is NULL"},
        {cf_ones(test_on, CF_F32, D(-2)), CF_ERR_SHAPE, "ones: f32[-2] has a negative extent"},
        {cf_full(test_on, CF_I4, D(1), cf_int(8)), CF_ERR_VALUE,
         "full: the number 8 does not fit i4"},
        {cf_full(test_on, CF_U8, D(1), cf_full(test_on, CF_I32, D(1), cf_int(-1))), CF_ERR_VALUE,
         "-1"},
        {cf_iota(test_on, CF_I8, 129), CF_ERR_VALUE, "iota: the value 128 does not fit i8"},
        {cf_arange(test_on, CF_I32, one, one, cf_int(0)), CF_ERR_VALUE,
         "arange: the step cannot be 0"},
        {cf_arange(test_on, CF_F32, one, cf_float(INFINITY), one), CF_ERR_VALUE,
         "the stop cannot be INF"},
        {cf_arange(test_on, CF_F32, one, cf_float(1e300), one), CF_ERR_LIMIT, "arange"},
        {cf_arange(test_on, CF_F32, x, one, one), CF_ERR_SHAPE, "the start must be one number"},
        {cf_arange(test_on, CF_I32, one, cf_placeholder(test_on, CF_I32, D(1)), one),
         CF_ERR_PLACEHOLDER, "arange: the stop"},
        {cf_random_uniform(test_on, CF_U8, D(1), one, cf_int(257), 0), CF_ERR_VALUE, "[1, 257)"},
        {cf_random_uniform(test_on, CF_F32, D(1), one, one, 0), CF_ERR_VALUE, "[1, 1)"},
        {cf_random_normal(test_on, CF_F32, D(1), 0, -1, 0), CF_ERR_VALUE, "deviation -1"},
        {cf_random_bernoulli(test_on, CF_BOOL, D(1), cf_float(1.5), 0), CF_ERR_VALUE,
         "1.5 is not a probability"},
    };
    expect_all(mistakes, TEST_COUNT(mistakes));
}
END_TEST

START_TEST(an_operand_that_is_not_read_still_fails) {
    cf_tensor *bad = cf_div(zeros(CF_I32, D(2)), zeros(CF_I32, D(2))), *fine = zeros(CF_I32, D(2));
    cf_tensor *real = cf_cast(bad, CF_F32), *image = cf_reshape(real, D(1, 1, 1, 2));
    cf_tensor *no_rows = zeros(CF_F32, D(1, 1, 0, 2)), *no_images = zeros(CF_F32, D(0, 1, 1, 2));
    cf_tensor *results[] = {
        cf_sum(cf_slice(bad, 0, 0, 0, 1), CF_NO_DIMS, false),
        cf_pad(bad, D(-2), D(1), NULL),
        cf_slice_assign(bad, D(0), D(2), D(1), fine),
        cf_slice_assign(fine, D(0), D(0), D(1), cf_slice(bad, 0, 0, 1, 1)),
        cf_is_inf(bad),
        cf_pow(bad, cf_int(0)),
        cf_matmul(zeros(CF_I32, D(0, 2)), bad),
        cf_matmul_integer(zeros(CF_I8, D(0, 2)), NULL, zeros(CF_I8, D(2, 2)), cf_cast(bad, CF_I8)),
        cf_matmul_blocks(real, zeros(CF_U8, D(0, 1, 8)), zeros(CF_F32, D(0, 1)), NULL, 4, 16),
        cf_attention(image, no_rows, no_rows, NULL, 1),
        cf_conv(no_images, cf_repeat_dim(image, 0, 2), NULL, 1, NULL),
        cf_conv_transpose(no_images, image, NULL, 1, NULL),
    };
    for (int i = 0; i < TEST_COUNT(results); i++) {
        ck_assert_msg(cf_eval(results[i]) != CF_OK, "result %d", i);
        test_expect_error(results[i], CF_ERR_VALUE, "div");
    }
}
END_TEST

static cf_tensor *record_many(cf_tensor *x, cf_tensor *text) {
    cf_tensor *y = cf_layer_norm(cf_gelu(cf_softmax(x, 0)), 1, x, cf_int(1), 1e-5);
    y = cf_slice_assign(cf_pad(cf_pow(y, cf_int(3)), D(1, 1), D(1, 1), NULL), D(0), D(4), D(2),
                        cf_int(1));
    cf_indexed top = cf_topk_with_indices(y, 2, 0, true);
    y = cf_scatter_add(y, 0, top.indices, cf_cumsum(cf_sort(top.values, 0, false), 0));
    y = cf_add(y, cf_mean(cf_max_with_indices(y, D(0), false).indices, D(0), false));
    y = cf_add(y, cf_random_normal(test_on, CF_F16, D(1), 0, 1, 0));
    y = cf_add(y, cf_sum(cf_arange(test_on, CF_U8, cf_int(1), cf_int(1), cf_int(2)), D(0), true));
    text = cf_cat((cf_tensor *[]){cf_select(text, 0, cf_int(0)), cf_reshape(text, D(1))}, 2, 0);
    return cf_add(y,
                  cf_sum(cf_cast(cf_where(cf_equal(text, text), text, text), CF_I8), D(0), true));
}

START_TEST(any_allocation_may_fail) {
    cf_tensor *x = cf_ones(test_on, CF_F16, D(2, 3));
    cf_tensor *text = cf_cast(cf_ones(test_on, CF_I8, D(1, 1)), CF_STRING);
    int failures = 0;
    for (bool reached = true; reached; failures += reached) {
        cf_scope *scope = cf_scope_open();
        cf_fail_allocation(failures + 1);
        cf_status status = cf_tensor_status(record_many(x, text));
        reached = cf_fail_allocation(0) == 0;
        ck_assert_msg(status == CF_OK || (reached && status == CF_ERR_MEMORY), "%d: %s", failures,
                      cf_last_error());
        cf_scope_close(scope);
    }
    ck_assert_int_gt(failures, 100);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("op errors", &tests);
    tcase_add_test(tests, operands_are_checked);
    tcase_add_test(tests, shapes_and_axes_are_checked);
    tcase_add_test(tests, indices_and_new_tensors_are_checked);
    tcase_add_test(tests, an_operand_that_is_not_read_still_fails);
    tcase_add_test(tests, any_allocation_may_fail);
    return suite;
}
