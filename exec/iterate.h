/* The steps that are loops. */
#ifndef CF_EXEC_ITERATE_H
#define CF_EXEC_ITERATE_H

#include "exec/run.h"

/* Prepares the step `first` and its peers, and decides whether they run side by side. */
cf_status cf_loops_prepare(cf_program *program, int first, const cf_context *context);

/* The program of a step's body; NULL if it is no loop, or has not been prepared. */
cf_program *cf_loop_body(const cf_program *program, int index);

/* How many of the steps after this one are run with it, and so must be skipped. */
int cf_steps_beside(const cf_program *program, int index);

cf_status cf_loops_run(const cf_run *run, int index);

#endif
