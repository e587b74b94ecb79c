/* Small arithmetic on extents and counts. */
#ifndef CF_CORE_INTEGERS_H
#define CF_CORE_INTEGERS_H

#include <stdint.h>

#define CF_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t cf_min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t cf_max64(int64_t a, int64_t b) { return a > b ? a : b; }

/* a / b for a >= 0 and b > 0. Many CPUs divide 32 bits several times as fast as 64. */
static inline int64_t cf_quotient(int64_t a, int64_t b) {
    if (a < b) return 0;
    return (a >> 32) == 0 ? (int64_t)((uint32_t)a / (uint32_t)b) : a / b;
}

static inline int64_t cf_ceil_div(int64_t a, int64_t b) { return cf_quotient(a + b - 1, b); }
static inline int64_t cf_round_up(int64_t a, int64_t b) { return cf_ceil_div(a, b) * b; }

#endif
