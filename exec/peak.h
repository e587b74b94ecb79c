/* Measures the most that this machine can compute and read in a second. */
#ifndef CF_EXEC_PEAK_H
#define CF_EXEC_PEAK_H

#include "core/cpu.h"
#include "core/device.h"

/* The first four are operations, of which a multiply-add is two, and the others bytes. */
typedef enum {
    CF_PEAK_F32,
    CF_PEAK_F64,
    CF_PEAK_BF16,
    CF_PEAK_INT8,
    CF_PEAK_MEMORY,
    CF_PEAK_CACHE,
    CF_PEAK_COUNT
} cf_peak;

/* With the threads and the instructions of `settings`. It takes about a fifth of a second. */
cf_status cf_measure_peaks(const cf_device *device, const cf_settings *settings,
                           double per_second[CF_PEAK_COUNT]);

typedef struct {
    /* Runs multiply-adds that touch no memory, and returns the count of their operations. */
    double (*multiply)(cf_peak kind, unsigned features);
    /* `bytes` is a multiple of 4096. */
    void (*read)(const char *memory, size_t bytes);
} cf_peak_loops;

CF_ISA_DECLARE(const cf_peak_loops, cf_peak_loops);

#endif
