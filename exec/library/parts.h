/* What the files of this folder share. */
#ifndef CF_EXEC_LIBRARY_PARTS_H
#define CF_EXEC_LIBRARY_PARTS_H

#include "core/integers.h"
#include "exec/library/library.h"

/* For a loop that is written once and compiled for each value of a constant argument. */
#define CF_SPECIALISED static inline __attribute__((always_inline))

/* Elements at any address. */
typedef int32_t cf_loose_i32 __attribute__((aligned(1), may_alias));
typedef int64_t cf_loose_i64 __attribute__((aligned(1), may_alias));
typedef float cf_loose_f32 __attribute__((aligned(1), may_alias));
typedef double cf_loose_f64 __attribute__((aligned(1), may_alias));

/* An element of 64 bits, or of 32 with its sign extended. */
CF_SPECIALISED int64_t cf_word_get(const void *words, int64_t index, bool wide) {
    return wide ? ((const cf_loose_i64 *)words)[index] : ((const cf_loose_i32 *)words)[index];
}

CF_SPECIALISED void cf_word_set(void *words, int64_t index, int64_t word, bool wide) {
    if (wide)
        ((cf_loose_i64 *)words)[index] = word;
    else
        ((cf_loose_i32 *)words)[index] = (int32_t)word;
}

/* Calls `run` on consecutive ranges that cover `count` items, each of which takes about so many
 * nanoseconds. */
typedef void (*cf_range_fn)(void *shared, int64_t first, int64_t end);
void cf_spread(const cf_context *context, int64_t count, double nanoseconds, cf_range_fn run,
               void *shared);

/* Bands of a result's rows, as tasks for cf_parallel_cancellable. */
typedef struct {
    int64_t bands, bands_per_task, tasks, nanoseconds;
    int threads;
} cf_band_tasks;

/* Times are in nanoseconds. */
cf_band_tasks cf_share_bands(const cf_context *context, int64_t bands, int64_t band_time,
                             int64_t task_time);

/* Loops that combine elements of a wide dtype by ADD, MUL, MIN or MAX, strictly in order. */
typedef struct {
    enum {
        CF_COMBINE_PAIRS,   /* out[i] = earlier[i] op in[i]; `earlier` may overlap `out`. */
        CF_COMBINE_RUNNING, /* out[i] = in[0] op ... op in[i], for each line */
        CF_COMBINE_AT       /* out[offsets[i] + line] op= in[i], for each line */
    } form;
    cf_op op;
    cf_dtype dtype;
    int64_t count;
    void *out;
    const void *in, *earlier;
    const int64_t *offsets;
    /* Except for pairs, element i of a line is at line * pitch + i * step. */
    int64_t lines, pitch, step;
} cf_combination;

/* So many lines run together, which hides the latency of each. */
enum { CF_LINES_AT_ONCE = 4 };

void cf_combine(const cf_combination *job);

void cf_run_iota(const cf_library_call *call, const cf_context *context);
void cf_run_random(const cf_library_call *call, const cf_context *context);
void cf_run_scan(const cf_library_call *call, const cf_context *context);
cf_status cf_run_gather(const cf_library_call *call, const cf_context *context);
cf_status cf_run_scatter(const cf_library_call *call, const cf_context *context);
void cf_run_sort(const cf_library_call *call, const cf_context *context);
cf_status cf_run_grouped(const cf_library_call *call, const cf_context *context);
cf_status cf_run_depthwise(const cf_library_call *call, const cf_context *context);
cf_status cf_run_plane_pool(const cf_library_call *call, const cf_context *context);
cf_status cf_run_attend(const cf_library_call *call, const cf_context *context);

size_t cf_attend_scratch(const cf_library_call *call, const cf_context *context);
size_t cf_plane_pool_scratch(const cf_library_call *call, const cf_context *context);
size_t cf_sort_scratch(const cf_library_call *call, const cf_context *context);
size_t cf_depthwise_scratch(const cf_library_call *call, const cf_context *context);

#endif
