/* Fixed work whose time shows how fast the machine is just now. It uses none of the kernels, so no
 * change to them moves it. A change to these loops needs a new version of the report. */
#ifndef CF_GATE_CALIBRATION_H
#define CF_GATE_CALIBRATION_H

#include "castfuse/base.h"

/* Starts zeroed. */
typedef struct {
    char *buffer;
    size_t next;
} cf_calibration;

/* Comes before the loops, on their thread. */
cf_status cf_calibration_prepare(cf_calibration *calibration, int threads);
void cf_calibration_free(cf_calibration *calibration);

/* Seconds for arithmetic that keeps the vector units of `threads` threads full. */
double cf_calibration_compute(int threads);

/* Seconds for `threads` threads to read from more memory than a core's caches hold. */
double cf_calibration_memory(cf_calibration *calibration, int threads);

/* Seconds for one of `threads` threads to read lines that its neighbour has just written. */
double cf_calibration_handover(cf_calibration *calibration, int threads);

#endif
