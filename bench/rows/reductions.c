/* Reductions of 16M elements: whole, along long and short rows, and down columns. */
#include "bench/suite.h"

typedef cf_tensor *reduction(cf_tensor *x, cf_dims axes, bool keep);

static const struct {
    const char *name;
    reduction *reduce;
    cf_dtype dtype;
} kinds[] = {
    {"sum", cf_sum, CF_F32}, {"sum", cf_sum, CF_F16},       {"sum", cf_sum, CF_I32},
    {"sum", cf_sum, CF_F64}, {"mean", cf_mean, CF_BF16},    {"max", cf_max, CF_F32},
    {"max", cf_max, CF_U8},  {"argmax", cf_argmax, CF_F32}, {"any", cf_any, CF_BOOL},
};

static const struct {
    const char *name;
    int64_t rows, columns, axis;
} layouts[] = {
    {"all", 1, 1 << 24, 1},
    {"rows", 4096, 4096, 1},
    {"short-rows", 1 << 20, 16, 1},
    {"columns", 4096, 4096, 0},
};

static void add_reduction(size_t kind, size_t layout) {
    cf_dtype dtype = kinds[kind].dtype;
    bench_row *row = bench_begin("reductions/%s/%s/%s", kinds[kind].name, cf_dtype_name(dtype),
                                 layouts[layout].name);
    if (!row) return;
    cf_tensor *values = bench_random(dtype, CF_DIMS(layouts[layout].rows, layouts[layout].columns));
    cf_tensor *x = bench_input(row, values);
    bench_output(row, kinds[kind].reduce(x, CF_DIMS(layouts[layout].axis), false));
    bench_limit_memcpy(row);
    bench_end(row);
}

BENCH_ROWS(reductions) {
    for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++)
        for (size_t layout = 0; layout < sizeof layouts / sizeof *layouts; layout++)
            add_reduction(kind, layout);
}
