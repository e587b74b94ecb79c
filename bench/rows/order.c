/* Sorts, scans, gathers and a transposed copy, each of 2^20 elements. order_numpy.py sets the same
 * work in NumPy beside them. */
#include "bench/suite.h"

enum { SIDE = 1024, COUNT = SIDE * SIDE, FEW = 10, MANY = 1000 };

static cf_tensor *square(cf_tensor *x) { return cf_reshape(x, CF_DIMS(SIDE, SIDE)); }

static cf_tensor *indices(bench_row *row, int64_t count) {
    return bench_input(row, cf_random_uniform(bench_device(), CF_I64, CF_DIMS(count), cf_int(0),
                                              cf_int(count), 2));
}

#define WORK(name, result)                                                                         \
    static cf_tensor *name(__attribute__((unused)) bench_row *row, cf_tensor *x) { return result; }

WORK(sort, cf_sort(x, 0, false))
WORK(sort_rows, cf_sort(square(x), 1, false))
WORK(argsort, cf_argsort(x, 0, false))
WORK(top_few, cf_topk(x, FEW, 0, true))
WORK(top_many, cf_topk(x, MANY, 0, true))
WORK(top_rows, cf_topk(square(x), FEW, 1, true))
WORK(cumsum, cf_cumsum(x, 0))
WORK(cumsum_columns, cf_cumsum(square(x), 0))
WORK(gather, cf_gather(x, 0, indices(row, COUNT)))
WORK(select_rows, cf_select(square(x), 0, indices(row, SIDE)))
WORK(transpose, cf_transpose(square(x)))

static const struct {
    const char *name;
    cf_tensor *(*record)(bench_row *row, cf_tensor *x);
} works[] = {
    {"sort", sort},           {"sort-rows", sort_rows},
    {"argsort", argsort},     {"top-10", top_few},
    {"top-1000", top_many},   {"top-10-rows", top_rows},
    {"cumsum", cumsum},       {"cumsum-columns", cumsum_columns},
    {"gather", gather},       {"select-rows", select_rows},
    {"transpose", transpose},
};

static const cf_dtype dtypes[] = {CF_F32, CF_F64, CF_I32, CF_I64};

BENCH_ROWS(order) {
    for (size_t work = 0; work < sizeof works / sizeof *works; work++) {
        for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
            bench_row *row = bench_begin("order/%s/%s", works[work].name, cf_dtype_name(dtypes[i]));
            if (!row) continue;
            /* Over the dtype's whole range, since few distinct values would be easy to sort. */
            cf_tensor *x =
                bench_input(row, cf_random(bench_device(), dtypes[i], CF_DIMS(COUNT), 1));
            bench_output(row, works[work].record(row, x));
            bench_work(row, COUNT, "element");
            bench_end(row);
        }
    }
}
