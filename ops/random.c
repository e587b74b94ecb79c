/* Random tensors. A library kernel draws words; shaping them is elementwise, and fuses. */
#include "core/float_mode.h"
#include "core/nest.h"
#include "core/numeral.h"
#include "ops/compose.h"

#include <math.h>

typedef struct {
    cf_device *device;
    cf_dims shape;
    uint64_t seed;
} source;

/* `bound` is 0 for every value of the dtype, which is u32 or u64. */
static cf_tensor *draw_words(const source *from, cf_dtype dtype, int stream, uint64_t bound) {
    const cf_nest nest = cf_current_nest();
    const uint64_t seed = from->seed + nest.known_offset;
    return cf_record(&(cf_recipe){.op = CF_OP_RANDOM,
                                  .dtype = dtype,
                                  .shape = from->shape,
                                  .attrs = CF_DIMS((int64_t)seed, stream, (int64_t)bound),
                                  .in = &nest.offset,
                                  .input_count = nest.offset && nest.offset->device == from->device,
                                  .device = from->device});
}

static cf_dtype word_dtype(cf_dtype dtype) { return cf_dtypes[dtype].size == 8 ? CF_U64 : CF_U32; }

static cf_tensor *with_float(cf_op op, cf_tensor *x, double value) {
    return cf_apply2(op, x, cf_float_like(x, value));
}

/* Multiples of 2^-digits in [0, 1), in f32 or f64. */
static cf_tensor *draw_fractions(const source *from, cf_dtype dtype, int digits, int stream) {
    cf_tensor *words = draw_words(from, word_dtype(dtype), stream, 0);
    words = cf_apply2(CF_OP_SHIFT_RIGHT, words, cf_int_like(words, cf_dtypes[dtype].bits - digits));
    return with_float(CF_OP_MUL, cf_as(words, dtype), ldexp(1, -digits));
}

static cf_tensor *draw_unit(const source *from, cf_dtype dtype, int stream) {
    return draw_fractions(from, dtype, cf_dtypes[dtype].digits, stream);
}

static cf_dtype inner_float(cf_dtype dtype) { return cf_dtypes[dtype].size == 8 ? CF_F64 : CF_F32; }

static cf_tensor *draw_default(const source *from, cf_dtype dtype) {
    const cf_dtype_info *info = &cf_dtypes[dtype];
    if (!cf_is_float(dtype))
        return cf_as(draw_words(from, word_dtype(dtype), 0, dtype == CF_BOOL ? 2 : 0), dtype);
    if (dtype == CF_F8E8M0)
        return cf_cast_e8m0(draw_unit(from, CF_F32, 0), CF_CAST_SATURATE, CF_ROUND_DOWN);
    /* No more digits than the dtype keeps, or the largest fractions would round up to 1. */
    int digits = info->digits - (info->min_exponent >= 0);
    return cf_as(draw_fractions(from, inner_float(dtype), digits, 0), dtype);
}

cf_tensor *cf_random(cf_device *device, cf_dtype dtype, cf_dims shape, uint64_t seed) {
    if (cf_check_new("random", device, dtype, shape, CF_TAKES_NO_STRING) != CF_OK)
        return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, draw_default(&(source){device, shape, seed}, dtype));
}

static cf_tensor *bad_range(cf_dtype dtype, cf_number low, cf_number high) {
    return cf_poison(CF_ERR_VALUE, "random_uniform: [%s, %s) is not a range of finite %s values",
                     cf_numeral_of(low, CF_F64).text, cf_numeral_of(high, CF_F64).text,
                     cf_dtypes[dtype].name);
}

/* The least integer that is not below a bound. One that is far out stays so. */
static cf_i128 integer_bound(cf_number bound) {
    return bound.is_float ? (cf_i128)fmin(fmax(ceil(bound.real), -0x1p100), 0x1p100)
                          : cf_number_int(bound);
}

CF_IN_FLOAT_MODE static cf_tensor *uniform_integers(const source *from, cf_dtype dtype,
                                                    cf_number low, cf_number high) {
    cf_i128 first = integer_bound(low), last = integer_bound(high) - 1;
    uint64_t element;
    if (last < first ||
        !cf_number_store(cf_number_of_int(first), dtype, CF_CAST_CHECKED, &element) ||
        !cf_number_store(cf_number_of_int(last), dtype, CF_CAST_CHECKED, &element))
        return bad_range(dtype, low, high);
    cf_tensor *x = draw_words(from, word_dtype(dtype), 0, (uint64_t)(last - first + 1));
    if (first) x = cf_apply2(CF_OP_ADD, x, cf_int_like(x, first));
    return cf_as(x, dtype);
}

static double rounded_to(cf_dtype dtype, cf_number number) {
    uint64_t element;
    cf_number_store(number, dtype, CF_CAST_DEFAULT, &element);
    return cf_number_load(dtype, &element).real;
}

CF_IN_FLOAT_MODE static cf_tensor *uniform_floats(const source *from, cf_dtype dtype, cf_number low,
                                                  cf_number high) {
    double start = rounded_to(dtype, low), stop = rounded_to(dtype, high);
    if (!isfinite(start) || !isfinite(stop) || start >= stop) return bad_range(dtype, low, high);
    /* start - u * start + u * stop, since stop - start may overflow. */
    cf_tensor *u = draw_unit(from, inner_float(dtype), 0);
    cf_tensor *x = cf_apply3(CF_OP_FMA, u, cf_float_like(u, -start), cf_float_like(u, start));
    x = cf_apply3(CF_OP_FMA, u, cf_float_like(u, stop), x);
    x = with_float(CF_OP_MAX, x, start);
    /* Wide precision keeps a saturating cast, so the test below sees the rounded value there too.
     */
    if (x->dtype != dtype) x = cf_cast_with(x, dtype, CF_CAST_SATURATE);
    /* What rounds up to `stop` goes to `start`, which has only half a share of its own. */
    return cf_apply3(CF_OP_WHERE, with_float(CF_OP_LESS, x, stop), x, cf_float_like(x, start));
}

cf_tensor *cf_random_uniform(cf_device *device, cf_dtype dtype, cf_dims shape, cf_tensor *low,
                             cf_tensor *high, uint64_t seed) {
    const char *name = "random_uniform";
    cf_number start, stop;
    cf_tensor *failed = cf_reject_number(name, "lower bound", low, &start);
    if (failed || (failed = cf_reject_number(name, "upper bound", high, &stop))) return failed;
    if (cf_check_new(name, device, dtype, shape, CF_TAKES_NUMBERS) != CF_OK)
        return cf_poison_last();
    source from = {device, shape, seed};
    cf_scope *scope = cf_scope_open();
    cf_float_mode saved = cf_float_mode_enter();
    cf_tensor *x =
        (cf_is_int(dtype) ? uniform_integers : uniform_floats)(&from, dtype, start, stop);
    cf_float_mode_leave(saved);
    return cf_scope_return(scope, x);
}

/* Box and Muller's sqrt(-2 log u) cos(2 pi v), with u in (0, 1]. */
cf_tensor *cf_random_normal(cf_device *device, cf_dtype dtype, cf_dims shape, double mean,
                            double deviation, uint64_t seed) {
    if (cf_check_new("random_normal", device, dtype, shape, CF_TAKES_NUMBERS) != CF_OK)
        return cf_poison_last();
    if (!isfinite(mean) || !isfinite(deviation) || deviation < 0)
        return cf_poison(CF_ERR_VALUE,
                         "random_normal: no distribution has mean %s and deviation %s",
                         cf_numeral_of(cf_number_of_float(mean), CF_F64).text,
                         cf_numeral_of(cf_number_of_float(deviation), CF_F64).text);
    source from = {device, shape, seed};
    cf_dtype inner = cf_is_int(dtype) ? CF_F64 : inner_float(dtype);
    cf_scope *scope = cf_scope_open();
    cf_tensor *u = draw_unit(&from, inner, 0), *v = draw_unit(&from, inner, 1);
    cf_tensor *logarithm = cf_apply1(CF_OP_LOG, cf_apply2(CF_OP_SUB, cf_float_like(u, 1), u));
    cf_tensor *x = cf_apply2(CF_OP_MUL, cf_apply1(CF_OP_SQRT, with_float(CF_OP_MUL, logarithm, -2)),
                             cf_apply1(CF_OP_COS, with_float(CF_OP_MUL, v, 2 * M_PI)));
    x = cf_apply3(CF_OP_FMA, x, cf_float_like(x, deviation), cf_float_like(x, mean));
    return cf_scope_return(scope, cf_as(cf_is_int(dtype) ? cf_apply1(CF_OP_ROUND, x) : x, dtype));
}

cf_tensor *cf_random_bernoulli(cf_device *device, cf_dtype dtype, cf_dims shape,
                               cf_tensor *probability, uint64_t seed) {
    const char *name = "random_bernoulli";
    cf_tensor *failed = cf_unusable(name, &probability, 1);
    if (failed) return failed;
    if (cf_check_new(name, device, dtype, shape, CF_TAKES_NO_STRING) != CF_OK ||
        cf_check_broadcast(name, "the probability", probability, shape) != CF_OK)
        return cf_poison_last();
    if (!probability->device) {
        cf_number bare = cf_number_load(probability->dtype, cf_tensor_buffer(probability)->data);
        if (!(cf_number_float(bare) >= 0 && cf_number_float(bare) <= 1))
            return cf_poison(CF_ERR_VALUE, "%s: %s is not a probability", name,
                             cf_numeral_of(bare, CF_F64).text);
    }
    cf_common inner = {device, inner_float(probability->dtype)};
    cf_scope *scope = cf_scope_open();
    cf_tensor *u = draw_unit(&(source){device, shape, seed}, inner.dtype, 0);
    cf_tensor *hit = cf_apply2(CF_OP_LESS, u, cf_fill_as(name, probability, inner));
    return cf_scope_return(scope, cf_as(hit, dtype));
}
