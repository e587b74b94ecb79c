#include "gate/streams.h"

#include "core/memory.h"
#include "gate/host.h"
#include "gate/report.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const cf_runner *runner;
    const cf_bench_options *options;
    atomic_bool *stop;
    double end;
    bool is_caller;

    pthread_t thread;
    cf_samples samples;
    cf_status status;
    char error[CF_ERROR_BYTES];
} stream;

static void *run_stream(void *context) {
    stream *s = context;
    do {
        s->status = cf_runner_sample(s->runner, &s->samples);
        if (s->status == CF_OK && s->is_caller) s->status = cf_bench_poll(s->options);
    } while (s->status == CF_OK && !atomic_load(s->stop) && cf_host_now() < s->end);
    if (s->status == CF_OK) return NULL;
    snprintf(s->error, sizeof s->error, "%s", cf_last_error());
    atomic_store(s->stop, true);
    return NULL;
}

/* The caller is the first stream. */
static cf_status run_streams(stream *streams, int count) {
    int started = 1, cause = 0;
    while (started < count &&
           !(cause = pthread_create(&streams[started].thread, NULL, run_stream, &streams[started])))
        started++;
    if (cause) atomic_store(streams->stop, true);
    run_stream(streams);
    for (int i = 1; i < started; i++)
        pthread_join(streams[i].thread, NULL);
    if (cause)
        return cf_fail(CF_ERR_MEMORY, "bench: cannot start %d streams: %s", count, strerror(cause));
    for (int i = 0; i < count; i++)
        if (streams[i].status != CF_OK) return cf_fail(streams[i].status, "%s", streams[i].error);
    return CF_OK;
}

static cf_status report_streams(stream *streams, int count, double seconds, json_t *row) {
    cf_samples *all = &streams->samples;
    for (const stream *s = streams + 1; s < streams + count; s++) {
        CF_TRY(cf_reserve(&all->at, &all->room, all->count + s->samples.count, sizeof *all->at));
        memcpy(all->at + all->count, s->samples.at, s->samples.count * sizeof *all->at);
        all->count += s->samples.count;
    }
    double calls = (double)all->count * (double)streams->runner->batch;
    return cf_tree_put(row, "streams",
                       json_pack("{si sf so}", "count", count, "calls_per_second", calls / seconds,
                                 "percentiles", cf_tree_percentiles(all)));
}

cf_status cf_measure_streams(const cf_runner *runner, const cf_bench_options *options,
                             json_t *row) {
    int count = options->streams;
    stream *streams = cf_calloc((size_t)count, sizeof *streams);
    if (!streams) return CF_ERR_MEMORY;
    atomic_bool stop = false;
    double start = cf_host_now();
    for (int i = 0; i < count; i++)
        streams[i] =
            (stream){runner, options, &stop, start + options->seconds, .is_caller = i == 0};
    cf_status status = run_streams(streams, count);
    if (status == CF_OK) status = report_streams(streams, count, cf_host_now() - start, row);
    for (int i = 0; i < count; i++)
        cf_free(streams[i].samples.at);
    cf_free(streams);
    return status;
}
