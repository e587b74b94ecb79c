#include "tests/support/samples.h"

#include "tests/support/oracle.h"

#include <assert.h>
#include <math.h>

typedef struct {
    cf_dtype dtype;
    void *elements;
    int count;
} sample_list;

static void add_around(sample_list *list, long double value) {
    for (int sign = -1; sign <= 1; sign += 2) {
        uint64_t bits = oracle_bits(list->dtype, sign * value);
        for (int step = -1; step <= 1; step++) {
            assert(list->count < TEST_MOST_SAMPLES);
            oracle_store(list->dtype, list->elements, list->count++, bits + (uint64_t)step);
        }
    }
}

/* A value of the float `target`, and the tie above it, or past its largest value the overflow. */
static void add_tie(sample_list *list, cf_dtype target, uint64_t code) {
    long double value = oracle_value(target, code), next = oracle_value(target, code + 1);
    if (!isfinite(value) || value < 0) return;
    if (!isfinite(next) || next <= value) next = 2 * value - oracle_value(target, code - 1);
    long double tie = (value + next) / 2;
    if (!cf_dtype_is_float(list->dtype) && (tie < 1 || tie > 0x1p64L)) return;
    add_around(list, value);
    add_around(list, tie);
}

/* Takes the codes around every multiple of `stride`. */
static void add_ties(sample_list *list, cf_dtype target, uint64_t stride) {
    for (uint64_t code = 0; code >> (oracle_width(target) - 1) == 0; code += stride) {
        add_tie(list, target, code);
        if (stride == 1) continue;
        add_tie(list, target, code + 1);
        add_tie(list, target, code + stride - 1);
    }
}

uint64_t test_random_bits(uint64_t *state) {
    uint64_t x = *state = *state * 6364136223846793005u + 1442695040888963407u;
    x = (x ^ x >> 32) * 0xD6E8FEB86659FD93u;
    return x ^ x >> 32;
}

int test_samples(cf_dtype dtype, void *elements) {
    sample_list list = {dtype, elements, 0};
    if (cf_dtype_size(dtype) <= 2) {
        for (; list.count < 1 << 8 * cf_dtype_size(dtype); list.count++)
            oracle_store(dtype, elements, list.count, (uint64_t)list.count);
        return list.count;
    }
    for (int power = -1; power <= 64; power++)
        for (int offset = -1; offset <= 1; offset++)
            add_around(&list, ldexpl(1, power) + offset);
    for (cf_dtype target = 0; target < (cf_dtype)ORACLE_DTYPES; target++)
        if (cf_dtype_is_float(target) && cf_dtype_size(target) == 1) add_ties(&list, target, 1);
    for (uint64_t code = 0x80; code < 0xFF; code++)
        add_tie(&list, CF_F8E8M0, code);
    add_ties(&list, CF_F16, 1 << 10);
    add_ties(&list, CF_BF16, 1 << 7);
    if (dtype != CF_F32 && dtype != CF_FLEX32) add_ties(&list, CF_F32, 1 << 23);
    if (!cf_dtype_is_float(dtype)) add_ties(&list, CF_F64, (uint64_t)1 << 52);
    add_around(&list, INFINITY);
    add_around(&list, NAN);
    uint64_t state = dtype;
    for (int i = 0; i < 1000; i++)
        oracle_store(dtype, elements, list.count++, test_random_bits(&state));
    return list.count;
}
