/* How far an f32 result is from the true one. */
#ifndef CF_TESTS_SUPPORT_ULPS_H
#define CF_TESTS_SUPPORT_ULPS_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* What docs/numerics.md promises of every float function. */
enum { TEST_MOST_ULPS = 3 };

/* A wrong NaN or sign of zero is infinitely far off. Infinity counts as the step after the largest
 * value, since a result that is a little too large may overflow. It has no branch, so a loop around
 * it can be vectorised. */
static inline double test_ulps_f32(double have, double want) {
    double size = fabs(want) < 0x1p128 ? fabs(want) : 0x1p128;
    double error = fabs((fabs(have) < 0x1p128 ? fabs(have) : 0x1p128) - size);
    size = size > FLT_MIN ? size : FLT_MIN;
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    bits = 0x7FE0000000000000 - (bits & 0x7FF0000000000000);
    double per_binade;
    memcpy(&per_binade, &bits, sizeof bits);
    int wrong = (have != have) | (want != want) | (copysign(1, have) != copysign(1, want)) |
                ((fabs(want) == INFINITY) & (have != want));
    double ulps = wrong ? INFINITY : error * per_binade * 0x1p23;
    return ((have != have) & (want != want)) ? 0 : ulps;
}

#endif
