/* What castfuse costs beside its kernels: a new graph of small tensors, and a function's call. */
#include "bench/suite.h"

enum { ELEMENTS = 16 };

typedef struct {
    int nodes;
    bool evaluates;
    bool repeats; /* Every call records the same structure, so its plan may come from a cache. */
    uint64_t state;
    cf_tensor *x, *y;
} graph_job;

static unsigned next_choice(graph_job *job) {
    job->state = job->state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(job->state >> 60);
}

/* One node. No op can overflow or reach the subnormals, which would time the CPU's slow path. */
static cf_tensor *extend(const graph_job *job, cf_tensor *last, unsigned choice) {
    static cf_tensor *(*const binary[])(cf_tensor *, cf_tensor *) = {cf_add, cf_sub, cf_minimum,
                                                                     cf_maximum};
    if (cf_tensor_dtype(last) != CF_F32) return cf_cast(last, CF_F32);
    if (choice < 12) return binary[choice % 4](last, choice & 4 ? job->x : job->y);
    return choice < 14 ? cf_neg(last) : cf_cast(last, choice == 14 ? CF_F16 : CF_F64);
}

static void run_graph(const void *const *in, void *const *out, void *context) {
    (void)in, (void)out;
    graph_job *job = context;
    if (job->repeats) job->state = 0;
    cf_scope *scope = cf_scope_open();
    cf_tensor *last = job->x;
    for (int i = 0; i < job->nodes; i++)
        last = extend(job, last, next_choice(job));
    bench_check(job->evaluates ? cf_eval(last) : cf_tensor_status(last));
    cf_scope_close(scope);
}

static void add_graph(const char *name, graph_job job) {
    bench_row *row = bench_begin("graphs/%s/%d", name, job.nodes);
    if (!row) return;
    job.x = bench_random(CF_F32, CF_DIMS(ELEMENTS));
    job.y = bench_random(CF_F32, CF_DIMS(ELEMENTS));
    bench_check(cf_eval_all((cf_tensor *[]){job.x, job.y}, 2));
    bench_call(row, run_graph, &job);
    bench_work(row, job.nodes, "node");
    bench_end(row);
}

static void chain_by_hand(const void *const *in, void *const *out, void *context) {
    (void)context;
    const uint8_t *restrict pixels = in[0];
    const float *restrict mean = in[1];
    float *restrict result = out[0];
    for (int i = 0; i < ELEMENTS; i++)
        result[i] = (float)pixels[i] * 0.25f - mean[i];
}

/* The kernel takes a few nanoseconds, as the limit shows, so the rest is the call. */
static void add_call(void) {
    bench_row *row = bench_begin("calls/function");
    if (!row) return;
    cf_tensor *pixels = bench_input(row, bench_random(CF_U8, CF_DIMS(ELEMENTS)));
    cf_tensor *mean = bench_input(row, bench_random(CF_F32, CF_DIMS(ELEMENTS)));
    bench_output(row, cf_sub(cf_mul(cf_cast(pixels, CF_F32), cf_float(0.25)), mean));
    bench_limit(row, "hand-fused", chain_by_hand, NULL);
    bench_limit_agrees(row, 0);
    bench_work(row, 1, "call");
    bench_end(row);
}

BENCH_ROWS(overhead) {
    for (int nodes = 1000; nodes <= 100000; nodes *= 10) {
        add_graph("record", (graph_job){.nodes = nodes});
        add_graph("new", (graph_job){.nodes = nodes, .evaluates = true});
        add_graph("again", (graph_job){.nodes = nodes, .evaluates = true, .repeats = true});
    }
    add_call();
}
