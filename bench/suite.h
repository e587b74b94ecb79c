/* How to add rows to the suite. A file in rows/ is found by the build, and looks like this:
 *
 *     static void limit(const void *const *in, void *const *out, void *context) { ... }
 *
 *     BENCH_ROWS(scans) {
 *         bench_row *row = bench_begin("scans/cumsum/%s", "f32");
 *         if (!row) return;
 *         cf_tensor *x = bench_input(row, bench_random(CF_F32, CF_DIMS(4096, 4096)));
 *         bench_output(row, cf_cumsum(x, -1));
 *         bench_limit(row, "plain loop", limit, NULL);
 *         bench_end(row);
 *     }
 *
 * `build/castfuse-bench scans/` then runs it. Nothing here needs a check: any error ends the run
 * with the row's name and the cause. */
#ifndef CF_BENCH_SUITE_H
#define CF_BENCH_SUITE_H

#include "castfuse/castfuse.h"

typedef struct bench_row bench_row;

typedef struct bench_file {
    const char *name;
    void (*add_rows)(void);
    struct bench_file *next;
} bench_file;

void bench_register(bench_file *file);

/* Starts the function that makes a file's rows. Files run in the order of their names. */
#define BENCH_ROWS(name)                                                                           \
    static void name##_rows(void);                                                                 \
    static bench_file name##_file = {#name, name##_rows, NULL};                                    \
    __attribute__((constructor)) static void name##_register(void) {                               \
        bench_register(&name##_file);                                                              \
    }                                                                                              \
    static void name##_rows(void)

/* The device that the command line chose, and the threads that a limit should use. */
cf_device *bench_device(void);
int bench_threads(void);

/* Names a row, and opens a scope that lasts until bench_end. NULL if it is not to run. */
bench_row *bench_begin(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Seeded values, still lazy: floats normal, integers uniform over [0, 120) or all that fit. */
cf_tensor *bench_random(cf_dtype dtype, cf_dims shape);

/* Returns a placeholder that will be fed `values`. A tensor that is used without this is a
 * constant of the function, as a model's weights are. */
cf_tensor *bench_input(bench_row *row, cf_tensor *values);
void bench_output(bench_row *row, cf_tensor *result);

/* Gets the memory of the row's inputs and outputs, in order, each aligned to 64 bytes. */
typedef void bench_fn(const void *const *in, void *const *out, void *context);

/* Times `call` in place of a function of the inputs and outputs. */
void bench_call(bench_row *row, bench_fn *call, void *context);

/* What the row stands beside. The two are timed alternately. */
void bench_limit(bench_row *row, const char *name, bench_fn *call, void *context);
/* The limit is a memcpy, on every thread, that moves as many bytes as the row reads and writes. */
void bench_limit_memcpy(bench_row *row);
/* The limit has a thread pool of its own, so each side waits for the other's to go to sleep. */
void bench_limit_has_own_threads(bench_row *row);
/* The limit computes the same outputs: |its - ours| <= tolerance * (1 + |ours|), or the run ends.
 */
void bench_limit_agrees(bench_row *row, double tolerance);

/* The work in one call, for the rate: "FLOP", "B", or a thing that is timed each, such as "node".
 * By default it is the bytes of the inputs and outputs. */
void bench_work(bench_row *row, double amount, const char *unit);

/* Plans the row, measures it and frees it. */
void bench_end(bench_row *row);

/* Ends the run unless `status` is CF_OK. */
void bench_check(cf_status status);

#endif
