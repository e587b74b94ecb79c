/* Mixed-precision chains beside their hand-fused twins, in cache and out of it; the same in the
 * portable executor; and with other lengths of row. CASTFUSE_ISA picks both sides' vectors. */
#include "bench/suite.h"
#include "bench/twins/twins.h"

enum { IN_CACHE = 1 << 18, IN_MEMORY = 1 << 24 };

typedef struct {
    bench_row *row;
    int64_t rows, columns;
} chain_layout;

static cf_tensor *f32(cf_tensor *x) { return cf_cast(x, CF_F32); }
static cf_tensor *times(cf_tensor *x, double factor) { return cf_mul(x, cf_float(factor)); }
static cf_tensor *plus(cf_tensor *x, double term) { return cf_add(x, cf_float(term)); }

static cf_tensor *matrix(chain_layout at, cf_dtype dtype) {
    return f32(bench_input(at.row, bench_random(dtype, CF_DIMS(at.rows, at.columns))));
}

static cf_tensor *per_column(chain_layout at) {
    return bench_input(at.row, plus(times(bench_random(CF_F32, CF_DIMS(at.columns)), 0.25), 1));
}

static cf_tensor *normalize(chain_layout at) {
    cf_tensor *pixels = matrix(at, CF_U8), *mean = per_column(at), *scale = per_column(at);
    return cf_cast(cf_mul(cf_sub(times(pixels, 1.0 / 255), mean), scale), CF_F16);
}

static cf_tensor *bias_gelu(chain_layout at) {
    cf_tensor *x = matrix(at, CF_F16), *y = cf_add(x, per_column(at));
    cf_tensor *inner = times(cf_add(y, times(cf_mul(cf_mul(y, y), y), 0.044715)), 0.7978846);
    return cf_cast(cf_mul(times(y, 0.5), plus(cf_tanh(inner), 1)), CF_F16);
}

static cf_tensor *swiglu(chain_layout at) {
    cf_tensor *gate = matrix(at, CF_BF16), *up = matrix(at, CF_BF16);
    return cf_cast(cf_mul(cf_mul(gate, cf_sigmoid(gate)), up), CF_BF16);
}

static cf_tensor *requantize(chain_layout at) {
    cf_tensor *sums = matrix(at, CF_I32), *level = plus(cf_round(cf_mul(sums, per_column(at))), 3);
    return cf_cast(cf_clamp(level, cf_float(0), cf_float(255)), CF_U8);
}

static cf_tensor *cast_ladder(chain_layout at) {
    cf_tensor *x = bench_input(at.row, bench_random(CF_I8, CF_DIMS(at.rows, at.columns)));
    cf_tensor *wide = f32(cf_cast(f32(cf_cast(x, CF_I32)), CF_F64));
    return cf_cast(f32(times(wide, 0.125)), CF_F16);
}

static cf_tensor *adam(chain_layout at) {
    cf_tensor *g = matrix(at, CF_F16), *m = matrix(at, CF_F32), *v = matrix(at, CF_F32);
    cf_tensor *weight = matrix(at, CF_F32);
    m = cf_add(times(m, 0.9), times(g, 0.1));
    v = cf_add(times(cf_mul(v, v), 0.999), times(cf_mul(g, g), 0.001));
    weight = cf_sub(weight, cf_div(times(m, 0.001), plus(cf_sqrt(v), 1e-8)));
    bench_output(at.row, m);
    bench_output(at.row, v);
    bench_output(at.row, weight);
    return cf_cast(weight, CF_F16);
}

static cf_tensor *add_rmsnorm(chain_layout at) {
    cf_tensor *x = matrix(at, CF_F16), *y = cf_add(x, matrix(at, CF_F16));
    cf_tensor *size = cf_sqrt(plus(cf_mean(cf_mul(y, y), CF_DIMS(-1), true), 1e-5));
    return cf_cast(cf_mul(cf_div(y, size), per_column(at)), CF_F16);
}

static cf_tensor *masked_softmax(chain_layout at) {
    cf_tensor *scores = matrix(at, CF_F16);
    cf_tensor *mask =
        bench_input(at.row, cf_cast(bench_random(CF_BOOL, CF_DIMS(at.columns)), CF_I64));
    cf_tensor *penalty = times(cf_sub(f32(mask), cf_float(1)), 10000);
    return cf_cast(cf_softmax(cf_add(times(scores, 0.125), penalty), -1), CF_F16);
}

/* Each adds its inputs in order, and returns its last output. */
static const struct {
    const char *name;
    cf_tensor *(*record)(chain_layout at);
} chains[CHAIN_COUNT] = {
    [CHAIN_NORMALIZE] = {"normalize", normalize},
    [CHAIN_BIAS_GELU] = {"bias_gelu", bias_gelu},
    [CHAIN_SWIGLU] = {"swiglu", swiglu},
    [CHAIN_REQUANTIZE] = {"requantize", requantize},
    [CHAIN_CAST_LADDER] = {"cast_ladder", cast_ladder},
    [CHAIN_ADAM] = {"adam", adam},
    [CHAIN_ADD_RMSNORM] = {"add_rmsnorm", add_rmsnorm},
    [CHAIN_MASKED_SOFTMAX] = {"masked_softmax", masked_softmax},
};

typedef struct {
    twin_fn *twin;
    int64_t rows;
} twin_job;

static void run_twin(const void *const *in, void *const *out, void *context) {
    const twin_job *job = context;
    int parts = bench_threads();
#pragma omp parallel for num_threads(parts) schedule(static)
    for (int part = 0; part < parts; part++)
        job->twin(in, out, job->rows * part / parts * TWIN_COLUMNS,
                  job->rows * (part + 1) / parts * TWIN_COLUMNS);
}

static void add_chain(chain_id id, const char *variant, int64_t elements, int64_t columns) {
    bench_row *row = bench_begin("chains/%s/%s", chains[id].name, variant);
    if (!row) return;
    chain_layout at = {row, elements / columns, columns};
    bench_output(row, chains[id].record(at));
    const twin_table *table = CF_ISA_PICK(cf_device_get(bench_device(), CF_SETTING_ISA), twins);
    twin_job job = {elements > IN_CACHE ? (*table)[id].in_memory : (*table)[id].in_cache, at.rows};
    if (job.twin && columns == TWIN_COLUMNS) {
        bench_limit(row, "hand-fused", run_twin, &job);
        bench_limit_agrees(row, 0);
    } else {
        bench_limit_memcpy(row);
    }
    bench_end(row);
}

static void add_portable_chain(chain_id id) {
    int64_t executor = cf_device_get(bench_device(), CF_SETTING_EXECUTOR);
    bench_check(cf_device_set(bench_device(), CF_SETTING_EXECUTOR, CF_EXECUTOR_PORTABLE));
    add_chain(id, "portable", IN_CACHE, TWIN_COLUMNS);
    bench_check(cf_device_set(bench_device(), CF_SETTING_EXECUTOR, executor));
}

BENCH_ROWS(chains) {
    for (chain_id id = 0; id < CHAIN_COUNT; id++) {
        add_chain(id, "cache", IN_CACHE, TWIN_COLUMNS);
        add_chain(id, "memory", IN_MEMORY, TWIN_COLUMNS);
        add_portable_chain(id);
        if (id == CHAIN_SWIGLU || id == CHAIN_CAST_LADDER || id == CHAIN_ADAM)
            continue; /* No rows. */
        add_chain(id, "columns-3", IN_CACHE, 3);
        add_chain(id, "columns-77", IN_CACHE, 77);
        add_chain(id, "columns-4097", IN_CACHE, 4097);
        add_chain(id, "columns-50257", IN_CACHE, 50257);
    }
}
