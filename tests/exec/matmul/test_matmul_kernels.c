/* cf_matmul_run and cf_attention_run against a scalar loop, bit for bit. */
#include "core/cpu.h"
#include "core/dtype.h"
#include "core/memory.h"
#include "exec/matmul/blocks/formats.h"
#include "exec/matmul/matmul.h"
#include "exec/matmul/quantized.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Each instruction set with no feature, with all that the CPU has, and with them emulated. */
enum { ISAS = 3, BACKENDS = 3 * ISAS };

static uint64_t seed = 88172645463325252u;

static uint64_t next_random(void) {
    seed ^= seed << 13;
    seed ^= seed >> 7;
    return seed ^= seed << 17;
}

static int64_t below(int64_t bound) { return (int64_t)(next_random() % (uint64_t)bound); }

static cf_context context_for(int backend, int threads) {
    cf_isa ceiling = (cf_isa)(backend % ISAS);
    const unsigned features[] = {0, cf_cpu_features(ceiling), CF_CPU_EMULATED};
    return (cf_context){.isa = (cf_isa)cf_min64(ceiling, cf_cpu_isa()),
                        .features = features[backend / ISAS],
                        .threads = threads};
}

static bool repeats_an_earlier(int backend) {
    cf_context own = context_for(backend, 1);
    for (int other = 0; other < backend; other++)
        if (context_for(other, 1).isa == own.isa && context_for(other, 1).features == own.features)
            return true;
    return false;
}

/* Scratch memory of exactly the size that was asked for, and not zeroed. */
static char *new_scratch(size_t bytes) {
    return memset(aligned_alloc(CF_ALIGNMENT, bytes), 0xa5, bytes);
}

static void multiply(const cf_matmul_call *product, cf_context context, void *out) {
    cf_arena arena = {0};
    size_t bytes;
    const cf_matmul_plan *plan = cf_matmul_prepare(product, &context, &arena, &bytes);
    context.scratch = new_scratch(bytes);
    ck_assert_ok(cf_matmul_run(plan, product, &(cf_epilogue){.out = out}, &context));
    free(context.scratch);
    cf_arena_free(&arena);
}

/* Arm's baseline has a fused multiply-add, and x86's has none. */
static bool fuses(cf_context context) {
#ifdef __aarch64__
    (void)context;
    return true;
#else
    return context.isa != CF_ISA_BASELINE;
#endif
}

static double small_float(uint64_t bits, int exponent_bits, int fraction_bits, int bias) {
    int exponent = (int)(bits >> fraction_bits) & ((1 << exponent_bits) - 1);
    double fraction = ldexp((double)(bits & ((1u << fraction_bits) - 1)), -fraction_bits);
    double magnitude = exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
    return bits >> (exponent_bits + fraction_bits) & 1 ? -magnitude : magnitude;
}

static double ieee_float(uint64_t bits, int exponent_bits, int fraction_bits) {
    int bias = (1 << (exponent_bits - 1)) - 1;
    double value = small_float(bits, exponent_bits, fraction_bits, bias);
    if (fabs(value) < ldexp(1, bias + 1)) return value;
    return fabs(value) == ldexp(1, bias + 1) ? value * INFINITY : NAN;
}

static int64_t integer_value(cf_dtype dtype, uint64_t bits) {
    int unused = 64 - cf_dtypes[dtype].bits;
    return cf_dtype_is_signed(dtype) ? (int64_t)(bits << unused) >> unused : (int64_t)bits;
}

static double real_value(cf_dtype dtype, uint64_t bits) {
    double value;
    switch (dtype) {
    case CF_F64: memcpy(&value, &bits, sizeof value); return value;
    case CF_F32: return ieee_float(bits, 8, 23);
    case CF_F16: return ieee_float(bits, 5, 10);
    case CF_BF16: return ieee_float(bits, 8, 7);
    case CF_F8E5M2: return ieee_float(bits, 5, 2);
    case CF_F8E4M3FN: return (bits & 0x7f) == 0x7f ? NAN : small_float(bits, 4, 3, 7);
    case CF_F8E4M3FNUZ: return bits == 0x80 ? NAN : small_float(bits, 4, 3, 8);
    case CF_F8E5M2FNUZ: return bits == 0x80 ? NAN : small_float(bits, 5, 2, 16);
    case CF_F8E8M0: return bits == 0xff ? NAN : ldexp(1, (int)bits - 127);
    case CF_F4E2M1: return small_float(bits, 2, 1, 1);
    default: return (double)integer_value(dtype, bits);
    }
}

/* Any integer, or a float of modest size. */
static uint64_t random_bits(cf_dtype dtype) {
    for (;;) {
        uint64_t bits = next_random() >> (64 - cf_dtypes[dtype].bits);
        if (!cf_is_float(dtype)) return bits;
        if (dtype == CF_F64) return (bits & 0x803fffffffffffff) | 0x3fc0000000000000;
        if (dtype == CF_F32) return (bits & 0x81ffffff) | 0x3e000000;
        if (dtype == CF_BF16) return (bits & 0x81ff) | 0x3e00;
        if (fabs(real_value(dtype, bits)) < 100) return bits;
    }
}

typedef enum { OUTER_FIRST, INNER_FIRST, REVERSED, WINDOWS, SPACED_WINDOWS, LAYOUTS } layout;

/* An operand in memory of exactly its size, at an odd address, with its values worked out. */
typedef struct {
    cf_matrix matrix;
    cf_axis axes[5];
    char *memory;
    size_t bytes;
    int64_t extent, depth;
    double *reals; /* [batch][outer][inner], as are the integers. */
    int64_t *integers;
} operand;

/* `length` positions, as rows of a divisor's length if `gap` is not 0. */
static cf_walk make_walk(cf_axis *axes, int64_t length, int64_t stride, int64_t gap) {
    for (int64_t row = 12; gap && row > 1; row--) {
        if (length % row || length == row) continue;
        axes[0] = (cf_axis){length / row, row * stride + gap};
        axes[1] = (cf_axis){row, stride};
        return (cf_walk){2, axes};
    }
    axes[0] = (cf_axis){length, stride};
    return (cf_walk){length > 1, axes};
}

static uint64_t bits_at(const cf_matrix *matrix, int64_t offset) {
    uint64_t bits = 0;
    int size = cf_dtypes[matrix->dtype].size;
    memcpy(&bits, (const char *)matrix->data + offset * size, (size_t)size);
    return bits;
}

static void work_out_values(operand *x, int64_t batch) {
    const cf_matrix *matrix = &x->matrix;
    for (int64_t i = 0; i < batch * x->extent * x->depth; i++) {
        uint64_t bits =
            bits_at(matrix, cf_walk_offset(matrix->batch, i / x->depth / x->extent) +
                                cf_walk_offset(matrix->outer, i / x->depth % x->extent) +
                                cf_walk_offset(matrix->inner, i % x->depth));
        x->reals[i] = real_value(matrix->dtype, bits);
        x->integers[i] = integer_value(matrix->dtype, bits);
    }
}

static void make_operand(operand *x, cf_dtype dtype, layout how, int64_t batch, bool broadcast,
                         int64_t extent, int64_t depth) {
    const int64_t steps[LAYOUTS][3] = {
        {depth, 1, 0}, {1, extent, 0}, {-2 * depth, -2, 0}, {1, 1, 5}, {2, 3, 7}};
    *x = (operand){.matrix.dtype = dtype, .extent = extent, .depth = depth};
    x->matrix.outer = make_walk(&x->axes[0], extent, steps[how][0], steps[how][2]);
    x->matrix.inner = make_walk(&x->axes[2], depth, steps[how][1], steps[how][2]);
    int64_t last =
        cf_walk_offset(x->matrix.outer, extent - 1) + cf_walk_offset(x->matrix.inner, depth - 1);
    int64_t span = llabs(last) + 1, count = broadcast ? span : batch * span;
    x->matrix.batch = make_walk(&x->axes[4], batch, broadcast ? 0 : span, 0);
    size_t size = cf_dtypes[dtype].size;
    x->bytes = (size_t)count * size;
    x->memory = malloc(x->bytes + 1);
    for (int64_t i = 0; i < count; i++)
        memcpy(x->memory + 1 + i * size, &(uint64_t){random_bits(dtype)}, size);
    x->matrix.data = x->memory + 1 + cf_max64(0, -last) * size;
    x->reals = malloc((size_t)(batch * extent * depth) * sizeof *x->reals);
    x->integers = malloc((size_t)(batch * extent * depth) * sizeof *x->integers);
    work_out_values(x, batch);
}

static void make_weight(operand *x) {
    x->matrix.weight = cf_buffer_borrow(x->memory + 1, x->bytes, CF_BORROW_WEIGHT, NULL, NULL);
}

static void free_operand(operand *x) {
    cf_buffer_release(x->matrix.weight);
    free(x->memory);
    free(x->reals);
    free(x->integers);
}

static void expect_element(cf_dtype dtype, bool fused, const operand *a, int64_t row,
                           const operand *b, int64_t col, char *out) {
    const int64_t k = a->depth;
    const double *x = a->reals + row * k, *y = b->reals + col * k;
    float single = 0;
    double twice = 0;
    uint64_t whole = 0;
    for (int64_t i = 0; i < k; i++) {
        if (dtype == CF_F32)
            single =
                fused ? fmaf((float)x[i], (float)y[i], single) : (float)x[i] * (float)y[i] + single;
        else if (dtype == CF_F64)
            twice = fused ? fma(x[i], y[i], twice) : x[i] * y[i] + twice;
        else
            whole += (uint64_t)a->integers[row * k + i] * (uint64_t)b->integers[col * k + i];
    }
    const void *sum = dtype == CF_F32 ? (void *)&single : dtype == CF_F64 ? (void *)&twice : &whole;
    memcpy(out, sum, cf_dtypes[dtype].size);
}

/* Runs it three times: a weight is read in place, packed, and then found packed. */
static void check_product(const cf_matmul_call *product, const operand *a, const operand *b,
                          int backend) {
    const int64_t m = product->m, n = product->n, count = product->batch * m * n;
    const size_t size = cf_dtypes[product->dtype].size;
    char *want = malloc((size_t)count * size), *got = malloc((size_t)count * size);
    for (int64_t i = 0; i < count; i++)
        expect_element(product->dtype, fuses(context_for(backend, 1)), a, i / n, b,
                       i / n / m * n + i % n, want + i * size);
    for (int threads = 1; threads <= 3; threads++) {
        memset(got, 0xa5, (size_t)count * size);
        multiply(product, context_for(backend, threads), got);
        for (int64_t i = 0; i < count; i++)
            if (memcmp(got + i * size, want + i * size, size) != 0)
                ck_abort_msg("%s x %s in %s, batch %d, m %d, n %d, k %d, %d threads: element %d",
                             cf_dtype_name(product->a.dtype), cf_dtype_name(product->b.dtype),
                             cf_dtype_name(product->dtype), (int)product->batch, (int)m, (int)n,
                             (int)product->k, threads, (int)i);
    }
    free(want);
    free(got);
}

static void check_case(cf_dtype dtype, cf_dtype a_dtype, cf_dtype b_dtype, const int64_t shape[4],
                       layout a_layout, layout b_layout, int backend) {
    operand a, b;
    make_operand(&a, a_dtype, a_layout, shape[0], below(3) == 0, shape[1], shape[3]);
    make_operand(&b, b_dtype, b_layout, shape[0], below(3) == 0, shape[2], shape[3]);
    make_weight(below(3) ? &b : &a);
    check_product(&(cf_matmul_call){shape[0], shape[1], shape[2], shape[3], dtype, a.matrix,
                                    b.matrix, .op = CF_OP_MATMUL},
                  &a, &b, backend);
    free_operand(&a);
    free_operand(&b);
}

static cf_dtype random_dtype_in(cf_dtype dtype) {
    for (;;) {
        cf_dtype stored = below(3) ? (cf_dtype)below(CF_STRING) : dtype;
        if (stored != CF_FLEX32 && cf_dtype_holds(dtype, stored)) return stored;
    }
}

START_TEST(any_dtypes_layouts_and_edges) {
    static const cf_dtype accumulators[] = {CF_F32, CF_F32, CF_F32, CF_F64, CF_I32, CF_I32, CF_I64};
    static const int64_t extents[] = {1, 2, 5, 6, 7, 13, 16, 24, 33, 48, 64, 72, 130};
    for (int i = 0; i < 700; i++) {
        cf_dtype dtype = accumulators[i % CF_COUNT(accumulators)];
        int64_t shape[4] = {below(3) ? 1 : 3};
        for (int axis = 1; axis < 4; axis++)
            shape[axis] = extents[below(CF_COUNT(extents))];
        check_case(dtype, random_dtype_in(dtype), random_dtype_in(dtype), shape,
                   (layout)below(LAYOUTS), (layout)below(LAYOUTS), _i);
    }
}
END_TEST

START_TEST(batches_of_tiny_matrices) {
    static const int64_t batches[] = {16, 17, 70, 1100};
    for (int i = 0; i < 60; i++) {
        const int64_t batch = batches[i % CF_COUNT(batches)], most = batch > 100 ? 5 : 13;
        const int64_t shape[4] = {batch, 1 + below(most), 1 + below(most), 1 + below(most)};
        check_case(CF_F32, random_dtype_in(CF_F32), random_dtype_in(CF_F32), shape,
                   (layout)below(LAYOUTS), (layout)below(LAYOUTS), _i);
    }
}
END_TEST

START_TEST(batches_of_dot_products) {
    for (int i = 0; i < 12; i++) {
        const int64_t rows = 1 + below(3);
        const int64_t shape[4] = {16 + below(60), rows, 1 + below(4 - rows),
                                  i ? 13 + below(300) : 1024};
        check_case(CF_F32, random_dtype_in(CF_F32), random_dtype_in(CF_F32), shape,
                   (layout)below(LAYOUTS), (layout)below(LAYOUTS), _i);
    }
}
END_TEST

START_TEST(shapes_of_many_blocks_and_slices) {
    static const int64_t shapes[][4] = {{1, 200, 70, 400}, {1, 1, 4200, 40}, {2, 3, 330, 100},
                                        {1, 7, 65, 4200},  {1, 410, 1, 50},  {1, 100, 720, 3},
                                        {1, 64, 1100, 18}};
    static const cf_dtype dtypes[][3] = {{CF_F32, CF_F32, CF_F32},
                                         {CF_F32, CF_F16, CF_F16},
                                         {CF_F32, CF_F32, CF_BF16},
                                         {CF_I32, CF_U8, CF_I8}};
    static const layout layouts[] = {OUTER_FIRST, INNER_FIRST, WINDOWS};
    for (size_t s = 0; s < CF_COUNT(shapes); s++)
        for (size_t d = 0; d < CF_COUNT(dtypes); d++)
            for (size_t i = 0; i < CF_COUNT(layouts); i++)
                check_case(dtypes[d][0], dtypes[d][1], dtypes[d][2], shapes[s],
                           (layout)below(LAYOUTS), layouts[i], _i);
}
END_TEST

START_TEST(every_narrow_float_is_widened_exactly) {
    static const cf_dtype dtypes[] = {CF_F16,    CF_BF16,       CF_F8E4M3FN, CF_F8E4M3FNUZ,
                                      CF_F8E5M2, CF_F8E5M2FNUZ, CF_F8E8M0,   CF_F4E2M1};
    static char stored[2 << 16];
    static float got[1 << 16];
    for (size_t d = 0; d < CF_COUNT(dtypes); d++) {
        int64_t n = 1 << cf_dtypes[dtypes[d]].bits;
        size_t size = cf_dtypes[dtypes[d]].size;
        for (int64_t i = 0; i < n; i++)
            memcpy(stored + i * size, &i, size);
        cf_matmul_call product = {
            1,
            1,
            n,
            1,
            CF_F32,
            .op = CF_OP_MATMUL,
            .a = {.data = &(float){1}, .dtype = CF_F32},
            .b = {.data = stored, .dtype = dtypes[d], .outer = {1, &(cf_axis){n, 1}}}};
        multiply(&product, context_for(_i, 1), got);
        for (int64_t i = 0; i < n; i++) {
            double want = real_value(dtypes[d], (uint64_t)i);
            if (isnan(want) ? !isnan(got[i]) : got[i] != want)
                ck_abort_msg("%s %#x: got %a", cf_dtype_name(dtypes[d]), (unsigned)i, got[i]);
        }
    }
}
END_TEST

/* Scales a bf16 operand's elements by 2^-`less`. */
static void shrink(operand *x, int less) {
    for (size_t i = 0; i < x->bytes / 2; i++) {
        uint16_t bits;
        memcpy(&bits, x->memory + 1 + 2 * i, 2);
        bits = (uint16_t)((bits & 0x807f) | cf_max64((bits >> 7 & 0xff) - less, 0) << 7);
        memcpy(x->memory + 1 + 2 * i, &bits, 2);
    }
    work_out_values(x, 1);
}

/* The instruction for pairs flushes subnormal operands and sums, and the product must not. */
START_TEST(pairs_of_bf16_keep_small_values) {
    static const int shrinking[][2] = {{0, 0}, {53, 53}, {125, 0}, {0, 125}, {66, 66}, {20, 110}};
    static const int64_t shapes[][3] = {{1, 70, 2}, {13, 130, 34}, {200, 64, 700}, {7, 40, 4200}};
    for (size_t i = 0; i < CF_COUNT(shrinking) * CF_COUNT(shapes); i++) {
        const int64_t *shape = shapes[i % CF_COUNT(shapes)];
        operand x[2];
        for (int side = 0; side < 2; side++) {
            make_operand(&x[side], CF_BF16, side ? (layout)below(2) : OUTER_FIRST, 1, false,
                         shape[side], shape[2]);
            shrink(&x[side], shrinking[i / CF_COUNT(shapes)][side]);
        }
        make_weight(&x[1]);
        check_product(&(cf_matmul_call){1, shape[0], shape[1], shape[2], CF_F32, x[0].matrix,
                                        x[1].matrix, .op = CF_OP_MATMUL},
                      &x[0], &x[1], _i);
        free_operand(&x[0]);
        free_operand(&x[1]);
    }
}
END_TEST

/* Contiguous, as zero points and block weights are. */
static cf_matrix without_walks(const operand *x) {
    return (cf_matrix){
        .data = x->matrix.data, .dtype = x->matrix.dtype, .weight = x->matrix.weight};
}

/* Leaves only the least and the greatest bytes, which is what would saturate a sum of 16 bits. */
static void push_to_extremes(operand *x, int64_t batch) {
    int flip = cf_dtype_is_signed(x->matrix.dtype) ? 0x80 : 0;
    for (size_t i = 1; i <= x->bytes; i++)
        x->memory[i] = (char)((below(2) ? 0xff : 0) ^ flip);
    work_out_values(x, batch);
}

START_TEST(zero_points_are_exact) {
    static const cf_dtype dtypes[] = {CF_U8, CF_I8, CF_U8, CF_I8, CF_I4, CF_U2};
    for (int i = 0; i < 60; i++) {
        int64_t batch = 1 + below(2), m = 1 + below(20), n = 1 + below(140);
        int64_t k = i % 10 ? 1 + below(150) : 2100, steps[] = {below(2), below(2)};
        operand x[2], zeros[2];
        for (int side = 0; side < 2; side++) {
            cf_dtype dtype = dtypes[below(CF_COUNT(dtypes))];
            int64_t extent = side ? n : m;
            make_operand(&x[side], dtype, side ? INNER_FIRST : OUTER_FIRST, batch, false, extent,
                         k);
            make_operand(&zeros[side], dtype, OUTER_FIRST, batch, false, extent, 1);
            if (i % 3 == 0 && cf_dtypes[dtype].bits == 8) push_to_extremes(&x[side], batch);
            for (int64_t at = 0; at < batch * extent * k; at++)
                x[side].integers[at] -= zeros[side].integers[at / k * steps[side]];
        }
        make_weight(&x[1]);
        check_product(&(cf_matmul_call){batch,
                                        m,
                                        n,
                                        k,
                                        CF_I32,
                                        x[0].matrix,
                                        x[1].matrix,
                                        CF_OP_MATMUL_INT,
                                        {without_walks(&zeros[0]), without_walks(&zeros[1])},
                                        cf_dims_of(steps, 2),
                                        .mode = CF_ON_MATRICES},
                      &x[0], &x[1], _i);
        for (int side = 0; side < 2; side++) {
            free_operand(&x[side]);
            free_operand(&zeros[side]);
        }
    }
}
END_TEST

START_TEST(blocks_equal_their_dequantised_weights) {
    for (int i = 0; i < 72; i++) {
        int64_t bits = 2 << i % 3, block = 16 * (1 + below(8)), zero_kind = i / 3 % 3;
        int64_t m = 1 + below(i % 2 ? 6 : 20), n = 1 + below(150), k = 1 + below(400);
        int64_t blocks = cf_ceil_div(k, block), row_bytes = blocks * block * bits / 8;
        operand a, codes, scales, zeros, b;
        make_operand(&a, below(2) ? CF_F32 : CF_F16, OUTER_FIRST, 1, false, m, k);
        make_operand(&codes, CF_U8, OUTER_FIRST, 1, false, n, row_bytes);
        make_operand(&scales, below(2) ? CF_F32 : CF_F16, OUTER_FIRST, 1, false, n, blocks);
        make_operand(&zeros, zero_kind == 1 ? CF_U8 : CF_F32, OUTER_FIRST, 1, false, n, blocks);
        make_operand(&b, CF_F32, OUTER_FIRST, 1, false, n, k);
        for (int64_t at = 0; at < n * k; at++) {
            int64_t bit = at % k * bits, which = at / k * blocks + at % k / block;
            int64_t code =
                codes.integers[at / k * row_bytes + bit / 8] >> bit % 8 & ((1 << bits) - 1);
            float zero = zero_kind ? (float)zeros.reals[which] : (float)(1 << (bits - 1));
            b.reals[at] = ((float)code - zero) * (float)scales.reals[which];
        }
        operand *all[] = {&codes, &scales, &zeros, &a, &b};
        for (int which = 0; which < 3; which++)
            make_weight(all[which]);
        check_product(
            &(cf_matmul_call){
                1,
                m,
                n,
                k,
                CF_F32,
                a.matrix,
                without_walks(&codes),
                CF_OP_MATMUL_BLOCKS,
                {without_walks(&scales), zero_kind ? without_walks(&zeros) : (cf_matrix){0}},
                CF_DIMS([CF_BLOCKS_FORMAT] = cf_format_of_bits(bits, zero_kind),
                        [CF_BLOCKS_LENGTH] = block, [CF_BLOCKS_ON_BYTES] = false),
                .mode = CF_ON_MATRICES},
            &a, &b, _i);
        for (size_t which = 0; which < CF_COUNT(all); which++)
            free_operand(all[which]);
    }
}
END_TEST

static float weight_of(float score, int64_t batch, int64_t row) {
    return score / 64 + (float)(batch - row);
}

static void weigh(void *shared, int thread, const cf_tile *scores, void *weights) {
    (void)shared, (void)thread;
    for (int64_t i = 0; i < scores->rows; i++)
        for (int64_t j = 0; j < scores->cols; j++)
            ((float *)weights)[i * scores->cols + j] = weight_of(
                ((float *)scores->data)[i * scores->stride + j], scores->batch, scores->row + i);
}

START_TEST(attention_equals_its_two_products) {
    static const int64_t shapes[][4] = {
        {3, 1, 129, 64}, {4, 16, 16, 32}, {3, 200, 70, 5}, {1, 60, 1500, 8}, {2, 7, 1, 1}};
    for (size_t s = 0; s < 2 * CF_COUNT(shapes); s++) {
        const int64_t *shape = shapes[s / 2], batch = shape[0], m = shape[1], keys = shape[2],
                      d = shape[3];
        cf_dtype dtype = s % 2 ? CF_F16 : CF_F32;
        operand q, k, v, p;
        make_operand(&q, dtype, OUTER_FIRST, batch, false, m, d);
        make_operand(&k, dtype, OUTER_FIRST, batch, s % 2, keys, d);
        make_operand(&v, dtype, INNER_FIRST, batch, s % 2, d + 1, keys);
        make_operand(&p, CF_F32, OUTER_FIRST, batch, false, m, keys);
        cf_context context = context_for(_i, 1 + (int)s % 3);
        bool fused = fuses(context);
        for (int64_t i = 0; i < batch * m * keys; i++) {
            float score;
            expect_element(CF_F32, fused, &q, i / keys, &k, i / keys / m * keys + i % keys,
                           (char *)&score);
            p.reals[i] = weight_of(score, i / keys / m, i / keys % m);
        }
        float *got = malloc((size_t)(batch * m * (d + 1)) * sizeof *got), want;
        cf_matmul_call first = {batch, m, keys, d, CF_F32, q.matrix, k.matrix, .op = CF_OP_MATMUL};
        cf_matmul_call second = {
            batch, m, d + 1, keys, CF_F32, {.dtype = CF_F32}, v.matrix, .op = CF_OP_MATMUL};
        cf_arena arena = {0};
        size_t bytes;
        const cf_attention_plan *plan =
            cf_attention_prepare(&first, &second, &context, &arena, &bytes);
        context.scratch = new_scratch(bytes);
        ck_assert_ok(cf_attention_run(plan, &first, &(cf_handover){weigh, NULL}, &second,
                                      &(cf_epilogue){.out = got}, &context));
        for (int64_t i = 0; i < batch * m * (d + 1); i++) {
            int64_t row = i / (d + 1);
            expect_element(CF_F32, fused, &p, row, &v, row / m * (d + 1) + i % (d + 1),
                           (char *)&want);
            if (got[i] != want)
                ck_abort_msg("case %zu, element %d: %a, not %a", s, (int)i, got[i], want);
        }
        free(got);
        free(context.scratch);
        cf_arena_free(&arena);
        operand *all[] = {&q, &k, &v, &p};
        for (size_t i = 0; i < CF_COUNT(all); i++)
            free_operand(all[i]);
    }
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("matmul_kernels", &tests);
    for (int i = 0; i < BACKENDS; i++) {
        if (repeats_an_earlier(i)) continue;
        tcase_add_loop_test(tests, any_dtypes_layouts_and_edges, i, i + 1);
        tcase_add_loop_test(tests, shapes_of_many_blocks_and_slices, i, i + 1);
        tcase_add_loop_test(tests, batches_of_tiny_matrices, i, i + 1);
        tcase_add_loop_test(tests, batches_of_dot_products, i, i + 1);
        tcase_add_loop_test(tests, zero_points_are_exact, i, i + 1);
        if (context_for(i, 1).features) {
            tcase_add_loop_test(tests, pairs_of_bf16_keep_small_values, i, i + 1);
            continue;
        }
        tcase_add_loop_test(tests, every_narrow_float_is_widened_exactly, i, i + 1);
        tcase_add_loop_test(tests, blocks_equal_their_dequantised_weights, i, i + 1);
        tcase_add_loop_test(tests, attention_equals_its_two_products, i, i + 1);
    }
    return suite;
}
