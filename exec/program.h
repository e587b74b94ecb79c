/* A plan with its loops compiled and its steps prepared. Immutable, so any number of threads may
 * run one at once. */
#ifndef CF_EXEC_PROGRAM_H
#define CF_EXEC_PROGRAM_H

#include "exec/loop.h"
#include "fusion/plan.h"
#include "graph/tensor.h"

typedef struct {
    cf_plan *plan;
    cf_loop **loops;                  /* By cf_stage.loop. */
    cf_loop *attend_loop;             /* cf_attend_loop, if a step needs it. */
    size_t scratch_bytes;             /* For each thread. */
    int threads;                      /* The most that use scratch at once. */
    union cf_prepared_step *prepared; /* By step, in the plan's arena. */
    size_t call_scratch_bytes;        /* The most that a product or a library kernel needs. */
    int *slotted;                     /* The planned nodes that are inputs or constants. */
    int slotted_count;
} cf_program;

/* `recorded` must outlive the program. On failure there is nothing to free. */
cf_status cf_program_init(cf_program *program, const cf_graph *recorded,
                          const cf_settings *settings);
void cf_program_free(cf_program *program);

/* For exec/ alone: the program of a plan that is another's to free. Whoever has that frees this
 * too, even if it fails. */
cf_status cf_program_prepare(cf_program *program, cf_plan *plan);

/* What a run needs besides the plan's workspace. */
static inline size_t cf_program_scratch_bytes(const cf_program *program) {
    return program->scratch_bytes * (size_t)program->threads + program->call_scratch_bytes;
}

/* What one run reads and writes. The first slots are `inputs`, and the rest `constants`. A loop's
 * body has both for every slot, and reads the input where the constant is NULL. */
typedef struct {
    cf_device *device;
    const void *const *inputs;
    int input_count;
    cf_buffer *const *constants;
    bool constants_last; /* Every run has the same ones, so they are all weights. */
    void *const *outputs;
    cf_text *const *labels; /* By recorded node, for errors. */
    double *seconds;        /* If not NULL, each step's time is added to its entry. */
    bool overflow_faults;   /* For exec/ alone: an overflow counts as a loop's fault. */
    bool names_faults;      /* Likewise: fusion is off, and a fault in a body gets its message. */
} cf_frame;

/* An error in the values is the same one whatever is fused, and at any thread count. The
 * thread's watch (core/cancel.h) is asked between steps, and now and then during a long one. */
cf_status cf_program_run(const cf_program *program, const cf_frame *frame);

/* As cf_program_run, but CF_ERR_VALUE, with no message, may also mean that a result overflowed
 * (exec/overflow.h). */
cf_status cf_program_run_until_overflow(const cf_program *program, const cf_frame *frame);

/* For exec/ alone: runs until a step fails, and says which. A loop's fault sets no message. */
cf_status cf_program_run_steps(const cf_program *program, const cf_frame *frame, int *failed_step);

/* For exec/ alone: sets the message for such a step of a plan with fusion off. */
cf_status cf_name_fault(const cf_plan *unfused, cf_frame frame, int failed_step);

#endif
