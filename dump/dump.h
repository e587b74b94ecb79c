/* A dump is made in two steps: a program becomes a report, which is the JSON tree that
 * docs/dumps.md describes, and a renderer turns that tree alone into one format. */
#ifndef CF_DUMP_DUMP_H
#define CF_DUMP_DUMP_H

#include "castfuse/dump.h"
#include "exec/program.h"

/* Fills in what NULL or an older caller leaves out, and checks the rest. */
cf_status cf_dump_read_options(const cf_dump_options *given, cf_dump_options *options);

/* `frame` gives the labels and the constants. A profile also needs its inputs, and brings its own
 * outputs. `options` come from cf_dump_read_options. */
cf_status cf_dump_program(const cf_program *program, const cf_frame *frame,
                          const cf_dump_options *options, char **text);

/* Dumps into the folder of the frame's device, which must have one. */
cf_status cf_dump_to_folder(const cf_program *program, const cf_frame *frame);

/* The median time of each step, over runs that take about `budget` seconds in all. */
cf_status cf_time_steps(const cf_program *program, cf_frame frame, double budget, double *seconds);

/* cf_profile in the html or the trace format, with plans that are dumped as `options` say. */
cf_status cf_profile_as_dump(cf_status (*run)(void *argument), void *argument,
                             const cf_dump_options *options, char **text);

#endif
