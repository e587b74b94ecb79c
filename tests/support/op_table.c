#include "tests/support/op_table.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t test_wrap(cf_dtype dtype, __int128 value) {
    if (dtype == CF_BOOL) return value != 0;
    return (uint64_t)value & (UINT64_MAX >> (64 - oracle_width(dtype)));
}

int test_edges(cf_dtype dtype, uint64_t *bits) {
    static const long double reals[] = {0, 0.3L, 0.5L, 0.9L,   1,          1.5L,  2,        2.5L,
                                        3, 20,   100,  0x1p31, 0x1p53 + 2, 1e-5L, INFINITY, NAN};
    static const int powers[] = {0, 1, 3, 5, 7, 15, 31, 53, 63};
    int count = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
        if (cf_dtype_is_float(dtype)) {
            for (int i = 0; i < TEST_COUNT(reals); i++)
                bits[count++] = oracle_bits(dtype, sign * reals[i]);
            oracle_cast(CF_F64, oracle_bits(CF_F64, sign * INFINITY), dtype, CF_CAST_SATURATE,
                        CF_ROUND_NEAREST, &bits[count++]);
            bits[count++] = oracle_bits(dtype, sign * oracle_value(dtype, 1));
            continue;
        }
        for (int i = 0; i < TEST_COUNT(powers); i++)
            for (int step = -1; step <= 1; step++)
                bits[count++] = test_wrap(dtype, sign * (((__int128)1 << powers[i]) + step));
    }
    return count;
}

cf_tensor *test_tensor(cf_dtype dtype, cf_dims shape, const uint64_t *bits) {
    int64_t size = 1;
    for (int i = 0; i < shape.count; i++)
        size *= shape.at[i];
    uint64_t *elements = calloc((size_t)size + 1, sizeof *elements);
    for (int64_t i = 0; i < size; i++)
        oracle_store(dtype, elements, i, bits[i]);
    cf_tensor *x = cf_from_data(test_on, dtype, shape, elements);
    free(elements);
    return x;
}

const void *test_values(cf_tensor *x) {
    const void *values = NULL;
    ck_assert_ok(cf_data(x, &values));
    return values;
}

void test_expect_shape(const char *what, cf_tensor *x, cf_dims shape) {
    ck_assert_msg(cf_tensor_status(x) == CF_OK, "%s: %s", what, cf_last_error());
    cf_dims got = cf_tensor_shape(x);
    ck_assert_msg(got.count == shape.count, "%s: rank %d, want %d", what, got.count, shape.count);
    for (int i = 0; i < shape.count; i++)
        if (got.at[i] != shape.at[i])
            ck_abort_msg("%s: extent %d is %lld", what, i, (long long)got.at[i]);
}

long double test_epsilon(cf_dtype dtype) { return dtype == CF_F64 ? DBL_EPSILON : FLT_EPSILON; }

bool test_rounds_from(cf_dtype dtype, uint64_t got, long double want, long double error) {
    if (oracle_same(dtype, got, oracle_bits(dtype, want))) return true;
    if (error == 0 || !isfinite(want)) return false;
    error += 4 * (dtype == CF_F64 ? DBL_TRUE_MIN : FLT_TRUE_MIN);
    uint64_t low = oracle_bits(dtype, want - error), high = oracle_bits(dtype, want + error);
    long double value = oracle_value(dtype, got);
    return oracle_same(dtype, got, low) || oracle_same(dtype, got, high) ||
           (value >= want - error && value <= want + error);
}

void test_expect_in_docs(const char *text) {
    static char page[1 << 16];
    FILE *file = fopen(TEST_SOURCE_DIR "/docs/ops.md", "r");
    ck_assert_ptr_nonnull(file);
    page[fread(page, 1, sizeof page - 1, file)] = 0;
    fclose(file);
    if (strstr(page, text)) return;
    fputs(text, stderr);
    ck_abort_msg("docs/ops.md does not have the table that is printed above");
}

static int kind_of(cf_dtype dtype) {
    return dtype == CF_BOOL ? 0 : cf_dtype_is_integer(dtype) ? 1 : dtype != CF_STRING ? 2 : 3;
}

/* Returns what the op gives on all of a kind: their own dtype, one other, or a refusal. */
static const char *check_kind(int row, int kind, test_op_fn *check, const char **name) {
    const char *fixed = NULL;
    bool always_same = true, always_fixed = true;
    for (cf_dtype dtype = 0; cf_dtype_name(dtype); dtype++) {
        if (kind_of(dtype) != kind) continue;
        cf_scope *inner = cf_scope_open();
        cf_tensor *result = check(row, dtype, name);
        cf_status status = cf_tensor_status(result);
        ck_assert_msg(status == CF_OK || status == CF_ERR_DTYPE, "%s", cf_last_error());
        const char *entry = status == CF_OK ? cf_dtype_name(cf_tensor_dtype(result)) : "no";
        always_same &= status == CF_OK && cf_tensor_dtype(result) == dtype;
        always_fixed &= !fixed || strcmp(entry, fixed) == 0;
        fixed = entry;
        cf_scope_close(inner);
    }
    ck_assert_msg(always_same || always_fixed, "%s differs among dtypes of kind %d", *name, kind);
    return always_fixed ? fixed : "same";
}

void test_op_table(int rows, test_op_fn *check) {
    char *text;
    size_t size;
    FILE *table = open_memstream(&text, &size);
    fputs("| Ops | bool | Integers | Floats | string |\n| --- | --- | --- | --- | --- |\n", table);
    char previous[128] = "", entries[128];
    for (int row = 0; row < rows; row++) {
        const char *name = NULL;
        for (int kind = 0, length = 0; kind < 4; kind++)
            length += sprintf(entries + length, " | %s", check_kind(row, kind, check, &name));
        bool joins = strcmp(entries, previous) == 0;
        if (row && !joins) fprintf(table, "%s |\n", previous);
        fprintf(table, joins ? ", `%s`" : "| `%s`", name);
        memcpy(previous, entries, sizeof previous);
    }
    fprintf(table, "%s |\n\n", previous);
    fclose(table);
    test_expect_in_docs(text);
    free(text);
}
