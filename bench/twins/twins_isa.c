#include "bench/twins/twins.h"

#ifdef __AVX2__

#include "bench/twins/quad.h"

#include <math.h>

#define SHIFTER (0x1.8p23f + 127)

INLINE quad polynomial(quad x, const float *c, int count) {
    quad sum = all(c[--count]);
#pragma GCC unroll 8
    while (count--)
        sum = mul_add(sum, x, all(c[count]));
    return sum;
}

/* For an x that is not large. */
INLINE quad exponential(quad x) {
    static const float c[] = {
        1, 1, 0.49999994, 0.166665211, 0.0416682623, 0.0083686756, 0.00138210668};
    x = at_least(x, -176);
    quad n = sub(mul_add(x, all(M_LOG2E), all(SHIFTER)), all(SHIFTER));
    quad r = mul_add(n, all((float)M_LN2 - M_LN2), mul_add(n, all(-M_LN2), x));
    return scale(polynomial(r, c, 7), n);
}

INLINE quad over_one_more(quad x) { return divide(x, add(x, all(1))); }

INLINE quad hyperbolic_tangent(quad x) {
    static const float c[] = {0.49999997 * 2, 0.166665465 * 4, 0.0416674353 * 8, 0.00836626068 * 16,
                              0.00138706563 * 32};
    quad size = at_most(EACH((words)x.v[k] & INT32_MAX), 10);
    quad sum = mul_add(size, all(2 * M_LOG2E), all(SHIFTER));
    quad r = mul_add(sub(sum, all(SHIFTER)), all(-M_LN2 / 2), size);
    quad small = mul_add(mul(r, r), polynomial(r, c, 5), r);
    quad power = EACH((words)sum.v[k] << 23);
    quad y = over_one_more(mul_add(power, small, mul_add(power, all(0.5f), all(-0.5f))));
    return EACH((words)y.v[k] | ((words)x.v[k] & 0x80000000));
}

typedef struct {
    const void *in[4];
    void *out[4];
    bool prefetches;
} ports;

INLINE void *quad_at(const ports *p, const void *data, int64_t i, int size) {
    enum { AHEAD = 2048, LINE = 64 };
    char *first = (char *)data + i * size;
    for (int offset = 0; p->prefetches && offset < QUAD * size; offset += LINE)
        __builtin_prefetch(first + AHEAD + offset);
    return first;
}

INLINE void *input(const ports *p, int port, int64_t i, int size) {
    return quad_at(p, p->in[port], i, size);
}
INLINE void *output(const ports *p, int port, int64_t i, int size) {
    return quad_at(p, p->out[port], i, size);
}
INLINE quad per_column(const ports *p, int port, int c) {
    return load_f32((const float *)p->in[port] + c);
}

#define COLUMNS for (int64_t c = 0, i = row; c < TWIN_COLUMNS; c += QUAD, i += QUAD)
#define ROWS for (int64_t row = begin; row < end; row += TWIN_COLUMNS)

INLINE void normalize(const ports *p, int64_t begin, int64_t end) {
    ROWS COLUMNS {
        const void *pixels = input(p, 0, i, 1);
        quad x = EACH(MM(cvtepi32_ps)(MM(cvtepu8_epi32)(load_bytes(pixels, k))));
        x = sub(mul(x, all(1.0 / 255)), per_column(p, 1, c));
        store_f16(output(p, 0, i, 2), mul(x, per_column(p, 2, c)));
    }
}

INLINE void bias_gelu(const ports *p, int64_t begin, int64_t end) {
    ROWS COLUMNS {
        quad y = add(load_f16(input(p, 0, i, 2)), per_column(p, 1, c));
        quad inner = mul(add(y, mul(mul(mul(y, y), y), all(0.044715))), all(0.7978846));
        quad gate = add(hyperbolic_tangent(inner), all(1));
        store_f16(output(p, 0, i, 2), mul(mul(y, all(0.5f)), gate));
    }
}

INLINE void swiglu(const ports *p, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i += QUAD) {
        quad g = load_bf16(input(p, 0, i, 2));
        quad gated = mul(g, over_one_more(exponential(at_most(g, 20))));
        store_bf16(output(p, 0, i, 2), mul(gated, load_bf16(input(p, 1, i, 2))));
    }
}

INLINE void requantize(const ports *p, int64_t begin, int64_t end) {
    ROWS COLUMNS {
        const integers *sums = input(p, 0, i, 4);
        quad x = nearest(mul(EACH(MM(cvtepi32_ps)(sums[k])), per_column(p, 1, c)));
        store_u8(output(p, 0, i, 1), at_most(add(x, all(3)), 255));
    }
}

INLINE void cast_ladder(const ports *p, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i += QUAD) {
        const void *bytes = input(p, 0, i, 1);
        quad x = EACH(MM(cvtepi32_ps)(MM(cvtepi8_epi32)(load_bytes(bytes, k))));
        store_f16(output(p, 0, i, 2), mul(x, all(0.125f)));
    }
}

INLINE void adam(const ports *p, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i += QUAD) {
        quad g = load_f16(input(p, 0, i, 2));
        quad m = add(mul(load_f32(input(p, 1, i, 4)), all(0.9)), mul(g, all(0.1)));
        quad v = load_f32(input(p, 2, i, 4));
        v = add(mul(mul(v, v), all(0.999)), mul(mul(g, g), all(0.001)));
        quad step = divide(mul(m, all(0.001)), add(EACH(MM(sqrt_ps)(v.v[k])), all(1e-8)));
        quad weight = sub(load_f32(input(p, 3, i, 4)), step);
        store_f32(output(p, 0, i, 4), m);
        store_f32(output(p, 1, i, 4), v);
        store_f32(output(p, 2, i, 4), weight);
        store_f16(output(p, 3, i, 2), weight);
    }
}

INLINE void add_rmsnorm(const ports *p, int64_t begin, int64_t end) {
    _Alignas(64) float kept[TWIN_COLUMNS];
    ROWS {
        quad sums = all(0);
        COLUMNS {
            quad y = add(load_f16(input(p, 0, i, 2)), load_f16(input(p, 1, i, 2)));
            store_f32(kept + c, y);
            sums = add_to_sums(sums, mul(y, y));
        }
        quad size = all(sqrtf(total(sums) / TWIN_COLUMNS + 1e-5f));
        COLUMNS store_f16(output(p, 0, i, 2),
                          mul(divide(load_f32(kept + c), size), per_column(p, 2, c)));
    }
}

/* A NaN that the maximum drops still reaches the whole row, by way of the sum. */
INLINE void masked_softmax(const ports *p, int64_t begin, int64_t end) {
    _Alignas(64) float kept[TWIN_COLUMNS], penalty[TWIN_COLUMNS];
    for (int c = 0; c < TWIN_COLUMNS; c++)
        penalty[c] = ((float)((const int64_t *)p->in[1])[c] - 1) * 10000;
    ROWS {
        quad most = all(-INFINITY), sums = all(0);
        COLUMNS {
            quad x = add(mul(load_f16(input(p, 0, i, 2)), all(0.125f)), load_f32(penalty + c));
            store_f32(kept + c, x);
            most = EACH(MM(max_ps)(most.v[k], x.v[k]));
        }
        most = all(largest(most));
        COLUMNS {
            quad weight = exponential(sub(load_f32(kept + c), most));
            store_f32(kept + c, weight);
            sums = add_to_sums(sums, weight);
        }
        quad share = all(1 / total(sums));
        COLUMNS store_f16(output(p, 0, i, 2), mul(load_f32(kept + c), share));
    }
}

/* The pointers are copied, or the compiler would load them again after every store. */
INLINE ports ports_of(const void *const *in, void *const *out, bool prefetches) {
    return (ports){{in[0], in[1], in[2], in[3]}, {out[0], out[1], out[2], out[3]}, prefetches};
}

#define BUILD(chain, where, prefetches)                                                            \
    static void chain##_##where(const void *const *in, void *const *out, int64_t begin,            \
                                int64_t end) {                                                     \
        chain((ports[]){ports_of(in, out, prefetches)}, begin, end);                               \
    }
#define BUILD_BOTH(chain) BUILD(chain, in_cache, false) BUILD(chain, in_memory, true)
#define ENTRY(chain) {chain##_in_cache, chain##_in_memory},

/* In the order of chain_id. */
#define CHAINS(X)                                                                                  \
    X(normalize)                                                                                   \
    X(bias_gelu) X(swiglu) X(requantize) X(cast_ladder) X(adam) X(add_rmsnorm) X(masked_softmax)

CHAINS(BUILD_BOTH)

const twin_table CF_ISA_NAME(twins) = {CHAINS(ENTRY)};

#else

const twin_table CF_ISA_NAME(twins) = {{NULL, NULL}};

#endif
