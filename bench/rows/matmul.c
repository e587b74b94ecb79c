/* Matrix products: f32 beside OpenBLAS, and narrow weights beside the same product in f32. */
#include "bench/suite.h"

#include <cblas.h>

typedef struct {
    const char *kind;
    int m, n, k;
} shape;

/* As m, n and k. bench/peers/layers.py times the same shapes in ONNX Runtime. */
static const shape shapes[] = {
    {"square", 128, 128, 128},      {"square", 512, 512, 512},
    {"square", 1024, 1024, 1024},   {"transformer", 1, 4096, 4096},
    {"transformer", 16, 3072, 768}, {"transformer", 128, 768, 3072},
    {"transformer", 197, 768, 192}, {"transformer", 1024, 1536, 384},
};

static const shape narrow_shapes[] = {{"decode", 1, 4096, 4096}, {"prefill", 128, 3072, 768}};

enum { BLOCK = 32 };

typedef struct {
    shape size;
    const float *weights; /* NULL if the right operand is the row's second input. */
} blas_call;

static void call_blas(const void *const *in, void *const *out, void *context) {
    const blas_call *call = context;
    const shape *s = &call->size;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, s->m, s->n, s->k, 1, in[0], s->k,
                call->weights ? call->weights : in[1], s->n, 0, out[0], s->n);
}

/* `b` is the right operand if it is a constant, and else NULL. */
static void end_beside_blas(bench_row *row, shape s, cf_tensor *b, bool agrees) {
    blas_call call = {s, NULL};
    if (b) bench_check(cf_data(b, (const void **)&call.weights));
    openblas_set_num_threads(bench_threads());
    bench_limit(row, "OpenBLAS", call_blas, &call);
    bench_limit_has_own_threads(row);
    if (agrees) bench_limit_agrees(row, 1e-3);
    bench_work(row, 2.0 * s.m * s.n * s.k, "FLOP");
    bench_end(row);
}

/* A square product has two inputs; a transformer's right operand is its weights. */
static void add_f32(shape s) {
    bench_row *row = bench_begin("matmul/f32/%s/%dx%dx%d", s.kind, s.m, s.n, s.k);
    if (!row) return;
    bool square = s.m == s.n && s.n == s.k;
    cf_tensor *a = bench_input(row, bench_random(CF_F32, CF_DIMS(s.m, s.k)));
    cf_tensor *b = bench_random(CF_F32, CF_DIMS(s.k, s.n));
    bench_check(cf_eval(b));
    bench_output(row, cf_matmul(a, square ? bench_input(row, b) : b));
    end_beside_blas(row, s, square ? NULL : b, true);
}

static cf_tensor *weights_of(cf_dtype dtype, cf_dims dims) {
    cf_tensor *weights = bench_random(dtype, dims);
    bench_check(cf_eval(weights));
    return weights;
}

static cf_tensor *narrow_product(cf_tensor *a, cf_dtype dtype, shape s) {
    if (dtype == CF_U4)
        return cf_matmul_blocks(a, weights_of(CF_U8, CF_DIMS(s.n, s.k / BLOCK, BLOCK / 2)),
                                weights_of(CF_F32, CF_DIMS(s.n, s.k / BLOCK)), NULL, 4, BLOCK);
    cf_tensor *b = weights_of(dtype, CF_DIMS(s.k, s.n));
    if (dtype != CF_I8) return cf_matmul(a, cf_cast(b, CF_F32));
    cf_tensor *bytes = cf_quantize(a, cf_float(1.0 / 28), cf_int(128), CF_U8);
    return cf_cast(cf_matmul_integer(bytes, cf_int(128), b, NULL), CF_F32);
}

static void add_narrow(cf_dtype dtype, shape s) {
    bench_row *row =
        bench_begin("matmul/%s/%s/%dx%dx%d", cf_dtype_name(dtype), s.kind, s.m, s.n, s.k);
    if (!row) return;
    cf_tensor *a = bench_input(row, bench_random(CF_F32, CF_DIMS(s.m, s.k)));
    bench_output(row, narrow_product(a, dtype, s));
    end_beside_blas(row, s, weights_of(CF_F32, CF_DIMS(s.k, s.n)), false);
}

BENCH_ROWS(matmul) {
    static const cf_dtype dtypes[] = {CF_F16, CF_BF16, CF_F8E4M3FN, CF_I8, CF_U4};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        add_f32(shapes[i]);
    for (size_t d = 0; d < sizeof dtypes / sizeof *dtypes; d++)
        for (size_t i = 0; i < sizeof narrow_shapes / sizeof *narrow_shapes; i++)
            add_narrow(dtypes[d], narrow_shapes[i]);
}
