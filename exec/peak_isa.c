#include "exec/peak.h"
#include "exec/vector.h"

/* Enough independent sums to fill every pipe. */
enum { SUMS = VECTOR_REGISTERS > 16 ? 24 : 12, STEPS = 40000, STREAMS = 4 };

/* Each sum is an operand too, and starts from a volatile, or the compiler would leave work out. */
SPECIALISED double run_sums(vec (*multiply_add)(vec a, vec b, vec sum), int products) {
    volatile vec zero = {0};
    vec sums[SUMS], operand = zero;
    UNROLLED for (int i = 0; i < SUMS / 2; i++) sums[2 * i] = zero, sums[2 * i + 1] = zero;
    for (int step = 0; step < STEPS; step++) {
        UNROLLED for (int i = 0; i < SUMS / 2; i++) {
            sums[2 * i] = multiply_add(sums[2 * i], operand, sums[2 * i]);
            sums[2 * i + 1] = multiply_add(sums[2 * i + 1], operand, sums[2 * i + 1]);
        }
    }
    UNROLLED for (int i = 0; i < SUMS / 2; i++) zero = sums[2 * i], zero = sums[2 * i + 1];
    return 2.0 * products * SUMS * STEPS;
}

static double multiply(cf_peak kind, unsigned features) {
    (void)features;
#ifdef BF16_FEATURE
    if (kind == CF_PEAK_BF16 && features & BF16_FEATURE) return run_sums(dot_bf16, 2 * LANES);
#endif
#ifdef DOT_FEATURE
    if (kind == CF_PEAK_INT8 && features & DOT_FEATURE) return run_sums(dot_bytes, 4 * LANES);
#endif
    if (kind == CF_PEAK_INT8) return run_sums(dot_pairs, 2 * LANES);
    if (kind == CF_PEAK_F64) return run_sums(multiply_add_f64, LANES / 2);
    return run_sums(multiply_add_f32, LANES);
}

/* One stream alone does not keep enough lines on their way. */
static void read_streams(const char *memory, size_t bytes) {
    const size_t length = bytes / STREAMS;
    vec_u32 sums[STREAMS] = {{0}};
    for (size_t at = 0; at < length; at += VECTOR_BYTES) {
        UNROLLED for (int i = 0; i < STREAMS; i++) {
            sums[i] += (vec_u32)load(memory + i * length + at);
        }
    }
    volatile vec_u32 total = sums[0] + sums[1] + sums[2] + sums[3];
    (void)total;
}

const cf_peak_loops CF_ISA_NAME(cf_peak_loops) = {multiply, read_streams};
