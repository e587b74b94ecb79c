/* What is inside a cf_bench. */
#ifndef CF_GATE_BENCH_H
#define CF_GATE_BENCH_H

#include "gate/measure.h"

#include <jansson.h>

struct cf_bench {
    cf_bench_options options; /* Its paths are our own copies. */
    json_t *report;           /* As measured. */
    json_t *baseline;         /* May be NULL. */
    cf_calibration calibration;
    char *warnings;
};

#endif
