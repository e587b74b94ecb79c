/* Products whose rows each name their right matrix. Only a run knows how many rows share one, so
 * each product is prepared as it comes. */
#include "core/cancel.h"
#include "core/error.h"
#include "core/memory.h"
#include "exec/library/parts.h"
#include "exec/matmul/matmul.h"

enum { ROWS, GROUPS, WEIGHTS };

/* What the products of one call share. */
typedef struct {
    cf_context context;
    size_t scratch_bytes;
    cf_arena plans;
} workshop;

static cf_walk walk_of(const cf_axis *axis) { return (cf_walk){axis->extent > 1, axis}; }

/* Entry `index` of an array's first axis. */
static char *entry(const cf_array *array, int64_t index) {
    return (char *)array->data +
           index * (array->size / array->shape.at[0]) * cf_dtypes[array->dtype].size;
}

static cf_matrix matrix_at(const cf_array *array, int64_t index) {
    return (cf_matrix){.data = entry(array, index), .dtype = array->dtype};
}

static cf_status multiply(workshop *shop, const cf_matmul_call *product, void *out) {
    size_t bytes;
    const cf_matmul_plan *plan = cf_matmul_prepare(product, &shop->context, &shop->plans, &bytes);
    if (!plan) return CF_ERR_MEMORY;
    if (bytes > shop->scratch_bytes) {
        cf_free(shop->context.scratch);
        if (!(shop->context.scratch = cf_malloc_aligned(bytes))) return CF_ERR_MEMORY;
        shop->scratch_bytes = bytes;
    }
    return cf_matmul_run(plan, product, &(cf_epilogue){.out = out}, &shop->context);
}

static cf_status multiply_rows(workshop *shop, const cf_library_call *call, int64_t group,
                               int64_t first, int64_t m) {
    int64_t k = call->in[ROWS].shape.at[1], n = call->out.shape.at[1];
    const cf_axis left[] = {{m, k}, {k, 1}};
    const cf_axis right[] = {{n, call->mode ? k : 1}, {k, call->mode ? 1 : n}};
    cf_matmul_call product = {.batch = 1,
                              .m = m,
                              .n = n,
                              .k = k,
                              .dtype = call->out.dtype,
                              .a = matrix_at(&call->in[ROWS], first),
                              .b = matrix_at(&call->in[WEIGHTS], group),
                              .op = call->attrs.count ? CF_OP_MATMUL_BLOCKS : CF_OP_MATMUL,
                              .attrs = call->attrs};
    product.a.outer = walk_of(&left[0]);
    product.a.inner = walk_of(&left[1]);
    if (product.op == CF_OP_MATMUL) {
        product.b.outer = walk_of(&right[0]);
        product.b.inner = walk_of(&right[1]);
    }
    for (int i = WEIGHTS + 1; i < CF_MAX_LIBRARY_INPUTS && call->in[i].data; i++)
        product.extras[i - WEIGHTS - 1] = matrix_at(&call->in[i], group);
    return multiply(shop, &product, entry(&call->out, first));
}

static cf_status multiply_runs(workshop *shop, const cf_library_call *call) {
    enum { WORK_BETWEEN_CHECKS = 1 << 30 };
    const cf_loose_i64 *groups = call->in[GROUPS].data;
    int64_t rows = call->in[GROUPS].size, matrices = call->in[WEIGHTS].shape.at[0];
    double work = 0;
    for (int64_t first = 0, end = 0; first < rows; first = end) {
        int64_t group = groups[first];
        if (group < 0 || group >= matrices)
            return cf_fail(CF_ERR_VALUE, "grouped_matmul: the group %lld is not one of the %lld",
                           (long long)group, (long long)matrices);
        while (end < rows && groups[end] == group)
            end++;
        CF_TRY(multiply_rows(shop, call, group, first, end - first));
        work += (double)(end - first) * (double)call->in[WEIGHTS].size / (double)matrices;
        if (work < WORK_BETWEEN_CHECKS) continue;
        work = 0;
        CF_TRY(cf_check_cancelled());
    }
    return CF_OK;
}

cf_status cf_run_grouped(const cf_library_call *call, const cf_context *context) {
    workshop shop = {.context = *context};
    shop.context.scratch = NULL;
    cf_status status = multiply_runs(&shop, call);
    cf_free(shop.context.scratch);
    cf_arena_free(&shop.plans);
    return status;
}
