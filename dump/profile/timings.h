/* The raw material of a profile: when each kernel of each run started and ended. */
#ifndef CF_DUMP_PROFILE_TIMINGS_H
#define CF_DUMP_PROFILE_TIMINGS_H

#include "dump/report.h"
#include "exec/peak.h"

/* Plans that differ in their extents alone are one, or a model whose shapes vary would never
 * repeat. */
typedef struct {
    uint64_t outline, extents; /* Hashes. */
    bool shapes_vary;
    const cf_device *device; /* It may be gone by now. */
    cf_settings settings;
    size_t first_kernel; /* Kernels are numbered through all the plans. */
    json_t *dump;        /* Of its first run. */
} cf_timed_plan;

typedef struct {
    int plan, step;
    int leader;     /* The planned node that it is named for: its product, or else its result. */
    const char *op; /* What sort of work it is. */
    cf_peak peak;   /* The limit of its arithmetic. */
} cf_timed_kernel;

typedef struct {
    size_t kernel;
    int lane, lanes;    /* It is one of so many that ran side by side. */
    int64_t start, end; /* In nanoseconds from the start of the run. */
    int64_t arithmetic, bytes;
} cf_timed_event;

typedef struct {
    size_t first_event, event_count;
    int64_t nanoseconds;
    bool paused; /* To describe a new plan, for long enough to cool caches and threads. */
} cf_timed_run;

typedef struct {
    cf_timed_plan *plans;
    cf_timed_kernel *kernels;
    cf_timed_event *events;
    cf_timed_run *runs;
    size_t plan_count, kernel_count, event_count, run_count;
    /* The middle half of `runs` by time, in order. Means over them add up, as medians would not. */
    const cf_timed_run *typical;
    size_t typical_count;
    /* Of runs that nothing watched: the very first, and the median of those between `runs`. */
    double first_seconds, seconds;
} cf_timings;

/* `describing` says how to dump the plans, and for how long to go on. Free the result even if this
 * fails. */
cf_status cf_take_timings(cf_status (*run)(void *argument), void *argument,
                          const cf_dump_options *describing, cf_timings *timings);
void cf_timings_free(cf_timings *timings);

/* kinds.c: sets all but the plan and the step. */
void cf_classify_kernel(const cf_plan *plan, const cf_step *step, cf_timed_kernel *kernel);

#endif
