/* Throughput: several threads that call one subject at once. */
#ifndef CF_GATE_STREAMS_H
#define CF_GATE_STREAMS_H

#include "gate/measure.h"

#include <jansson.h>

enum { CF_MOST_STREAMS = 256 };

/* Gives `row` its "streams", for a runner that has been warmed up. */
cf_status cf_measure_streams(const cf_runner *runner, const cf_bench_options *options, json_t *row);

#endif
