/* A subject's part of its row: what it runs on, its inputs' shapes, its plan and its outputs. */
#ifndef CF_GATE_SUBJECT_H
#define CF_GATE_SUBJECT_H

#include "gate/measure.h"

#include <jansson.h>

typedef struct {
    cf_bench_subject given;
    json_t *row;
    size_t input_count, output_count;
} cf_subject;

/* Checks `given`, and starts its row, with the conditions that it runs under. Close the subject
 * even if this fails. */
cf_status cf_subject_open(const cf_bench_subject *given, const cf_bench_options *options,
                          cf_subject *subject);
void cf_subject_close(cf_subject *subject);

void cf_subject_make_runner(cf_subject *subject, cf_runner *runner);

/* Gives the row its plan, if the subject has one. A profile adds the slowest kernels. */
cf_status cf_subject_add_plan(cf_subject *subject, const cf_bench_options *options,
                              double profile_seconds);

/* Whether cf_subject_run can give its outputs. */
bool cf_subject_has_outputs(const cf_subject *subject);

/* Runs the function or the session. The outputs belong to the open scope. */
cf_status cf_subject_run(const cf_subject *subject, cf_tensor **outputs);

#endif
