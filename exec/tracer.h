/* Lets a profile hear of each step that its thread runs, whatever the plan. */
#ifndef CF_EXEC_TRACER_H
#define CF_EXEC_TRACER_H

#include "exec/program.h"

typedef struct cf_tracer cf_tracer;

struct cf_tracer {
    /* Returns the number by which `steps_ran` is to call the plan. */
    int (*plan_starts)(cf_tracer *self, const cf_program *program, const cf_frame *frame);
    /* The steps from `first` to before `end` have just run, side by side, since `start`. */
    void (*steps_ran)(cf_tracer *self, int number, const cf_plan *plan, int first, int end,
                      int64_t start);
};

/* Makes this, or NULL, the calling thread's tracer, and returns the one before, to be put back. */
cf_tracer *cf_tracer_swap(cf_tracer *tracer);

#endif
