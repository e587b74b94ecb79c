/* A cast between every pair of the main dtypes, on more elements than any cache holds. */
#include "bench/suite.h"

enum { ELEMENTS = 1 << 24 };

static void add_cast(cf_dtype from, cf_dtype to) {
    bench_row *row = bench_begin("casts/%s-%s", cf_dtype_name(from), cf_dtype_name(to));
    if (!row) return;
    bench_output(row, cf_cast(bench_input(row, bench_random(from, CF_DIMS(ELEMENTS))), to));
    bench_limit_memcpy(row);
    bench_end(row);
}

BENCH_ROWS(casts) {
    for (cf_dtype from = CF_BOOL; from <= CF_F64; from++)
        for (cf_dtype to = CF_BOOL; to <= CF_F64; to++)
            if (from != to) add_cast(from, to);
}
