/** Benchmarks, baselines and the regression gate, for functions, sessions and any other call.
 *  docs/regression-gate.md explains the verdicts, and lists the fields of the JSON. */
#ifndef CASTFUSE_BENCH_H
#define CASTFUSE_BENCH_H

#include "castfuse/session.h"

CF_BEGIN_DECLS

/** A report with a row for each thing measured. One thread at a time may use it. */
typedef struct cf_bench cf_bench;

/** Start from CF_BENCH_OPTIONS_INIT. The paths are copied, and any pointer may be NULL. */
typedef struct cf_bench_options {
    size_t size; /**< sizeof(cf_bench_options), so that later releases can add fields. */
    /** How long to time each subject at first. A slow one takes longer, for eight calls or more. */
    double seconds;
    /** While noise hides a verdict, a measurement goes on until it has taken this long. 0 for eight
     *  times as long as it took at first. */
    double budget_seconds;
    double threshold;          /**< 0.1 makes it a regression to be surely over 10% slower. */
    bool fail_if_inconclusive; /**< A row passes only if it is surely within the threshold. */
    bool plan_only;            /**< Takes the plan metrics, and times nothing. */
    /** From 1 to 256, also measures the throughput of so many threads that call at once. */
    int streams;
    const char *baseline_path; /**< A baseline to compare the rows with. */
    const char *save_path;     /**< Where cf_bench_save writes one. It may be the same file. */
    const char *from_path;     /**< A baseline whose rows stand in for measurements. */
    /** As in cf_run_options, and asked between calls. */
    bool (*cancelled)(void *context);
    /** Told how far a row's timing has come, from 0 to 1. It starts again if the timing goes on. */
    void (*progress)(void *context, const char *name, double share);
    void *context;
} cf_bench_options;

#define CF_BENCH_OPTIONS_INIT                                                                      \
    { sizeof(cf_bench_options), 2, 0, 0.1, false, false, 0, NULL, NULL, NULL, NULL, NULL, NULL }

/** What to measure: a function or a session, a call, or another process. Start from
 *  CF_BENCH_SUBJECT_INIT. */
typedef struct cf_bench_subject {
    size_t size;      /**< sizeof(cf_bench_subject). */
    const char *name; /**< Of its row, by which a baseline's row is found. */

    /** Either one gives the plan, and is timed on `inputs`. A function's may be NULL if nothing is
     *  timed, or `call` is. */
    const cf_function *function;
    cf_session *session;
    cf_tensor *const *inputs;

    /** Is timed, in place of any function or session. With `streams`, threads call it at once. */
    cf_status (*call)(void *context);
    /** In place of all the above: has another process take one turn, and lends the JSON of its
     *  report, as from `castfuse bench MODEL --time SECONDS --format json`, until the next turn.
     *  That is how two builds are compared. */
    cf_status (*take_turn)(void *context, double seconds, const char **json);
    void *context;
    /** Where `call` runs, if there is no function or session to say. */
    const cf_device *device;
    /** It has a thread pool of its own, so each side waits for the other's to go to sleep. */
    bool own_threads;

    /** The work in one call, for a rate: "FLOP", "B", or a thing that is timed each. May be NULL.
     */
    const char *unit;
    double work;
    /** What the caller measured while it loaded the subject, for the report, or all 0. */
    double load_seconds, first_run_seconds;
    int64_t peak_memory_bytes;
} cf_bench_subject;

#define CF_BENCH_SUBJECT_INIT                                                                      \
    {                                                                                              \
        sizeof(cf_bench_subject), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, 0,  \
            0, 0, 0                                                                                \
    }

/** Starts a report, which the caller frees; NULL on failure. `options` may be NULL.
 *  Errors: CF_ERR_IO or CF_ERR_FORMAT for a baseline that cannot be read, and for a file at
 *  `save_path` that is no baseline, since it would be lost. */
CF_API cf_status cf_bench_new(const cf_bench_options *options, cf_bench **bench);

/* Each of these three measures at once. After a failure, the report is as it was. */

/** Adds a row, which is judged against the baseline if there is one. */
CF_API cf_status cf_bench_add(cf_bench *bench, const cf_bench_subject *subject);

/** Times the two turn by turn, and adds a row for each. `subject` is judged against `reference`,
 *  and its row says how far their outputs differ. CF_ERR_ARGUMENT if there is a baseline. */
CF_API cf_status cf_bench_add_against(cf_bench *bench, const cf_bench_subject *subject,
                                      const cf_bench_subject *reference);

/** As cf_bench_add, and the row also gives the ratio to `limit`, such as a memcpy of as many bytes,
 *  which is timed turn by turn with it and decides nothing. */
CF_API cf_status cf_bench_add_beside(cf_bench *bench, const cf_bench_subject *subject,
                                     const cf_bench_subject *limit);

/** Gives each row its verdict, and says whether all pass. A regression is no failure of the call.
 *  CF_ERR_ARGUMENT if there are no rows, or the baseline has none of them. */
CF_API cf_status cf_bench_judge(cf_bench *bench, bool *passed);

/** Writes the judged report as "text" (or NULL), "markdown" or "json", or without its verdicts as a
 *  "baseline". The caller frees the UTF-8 text with cf_free. Errors: those of cf_bench_judge. */
CF_API cf_status cf_bench_render(cf_bench *bench, const char *format, char **text);

/** Replaces the file at `save_path` atomically, and does nothing if there is no such path. The
 *  baseline that a report has failed against is left as it is, or a second try would pass.
 *  `*warnings`, unless that is NULL, gets a line for that and for each row whose time is too noisy
 *  to compare with; they last until the next call. Errors: CF_ERR_IO; those of cf_bench_judge. */
CF_API cf_status cf_bench_save(cf_bench *bench, const char **warnings);

/** NULL is ignored. */
CF_API void cf_bench_free(cf_bench *bench);

CF_END_DECLS

#endif
