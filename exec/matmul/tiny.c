#include "exec/matmul/tiny.h"

#include "core/residence.h"
#include "exec/copy.h"
#include "exec/matmul/block.h"

enum {
    FEWEST_ENTRIES = 16,
    LONGEST_SIDE = 12,
    /* A product of so few rows and columns together would leave most lanes idle at any depth. */
    MOST_VECTORS = 4,
    LONGEST_VECTOR = 1024,
    MOST_AXES = 11, /* That a matrix with such sides can have, since none has an extent of 1. */
    ROUNDS_PER_TASK = 8
};

bool cf_is_tiny_batch(const cf_matmul_call *matmul) {
    const int64_t m = matmul->m, n = matmul->n, k = matmul->k;
    const bool small = cf_max64(m, cf_max64(n, k)) <= LONGEST_SIDE;
    const bool thin = m + n <= MOST_VECTORS && k <= LONGEST_VECTOR;
    return matmul->op == CF_OP_MATMUL && !matmul->mode && matmul->dtype == CF_F32 &&
           matmul->batch >= FEWEST_ENTRIES && (small || thin);
}

static int64_t nanoseconds(const cf_matmul_call *matmul) {
    const int64_t m = matmul->m, n = matmul->n, k = matmul->k;
    return matmul->batch * (m * k + k * n + m * n) / 2;
}

/* A panel with a line for each element of a matrix. */
static int64_t panel_bytes(int64_t rows, int64_t cols, cf_isa isa) {
    return rows * cols * cf_panel_bytes(isa) + CF_SPARE_BYTES;
}

/* Both operands, the sums, and the sums with their entries apart again. */
static size_t thread_bytes(const cf_matmul_call *matmul, cf_isa isa) {
    return cf_align((size_t)(panel_bytes(matmul->m, matmul->k, isa) +
                             panel_bytes(matmul->k, matmul->n, isa) +
                             2 * panel_bytes(matmul->m, matmul->n, isa)));
}

size_t cf_tiny_batch_scratch(const cf_matmul_call *matmul, const cf_context *context) {
    return (size_t)cf_threads_for(context, nanoseconds(matmul)) *
           thread_bytes(matmul, context->isa);
}

/* An operand whose columns are the batch's entries, and whose lines are a matrix's elements, by
 * `rows` and then by `cols`. */
static cf_matmul_operand across_entries(const cf_matrix *matrix, int64_t entries, cf_walk rows,
                                        cf_walk cols, cf_axis axes[MOST_AXES], cf_isa isa) {
    int rank = 0;
    int64_t elements = 1;
    for (int i = 0; i < rows.rank + cols.rank; i++) {
        cf_axis axis = i < rows.rank ? rows.axes[i] : cols.axes[i - rows.rank];
        elements *= axis.extent;
        if (rank && axes[rank - 1].stride == axis.extent * axis.stride)
            axis.extent *= axes[--rank].extent;
        axes[rank++] = axis;
    }
    const cf_matrix turned = {matrix->data, matrix->dtype, .outer = matrix->batch,
                              .inner = {rank, axes}};
    return cf_matmul_operand_of(&turned, entries, elements, CF_F32, isa);
}

typedef struct {
    const cf_matmul_call *matmul;
    const cf_epilogue *epilogue;
    const cf_context *context;
    const cf_microkernel *kernel;
    cf_matmul_operand a, b;
} job;

/* To the microkernel, a column of the results is a depthwise convolution with k taps. */
static void multiply(const job *j, const char *a, const char *b, char *sums, int64_t entries) {
    const int64_t line = cf_panel_bytes(j->a.isa), n = j->matmul->n, k = j->matmul->k;
    const char *rows[LONGEST_SIDE];
    int64_t offsets[LONGEST_VECTOR];
    for (int64_t i = 0; i < j->matmul->m; i++)
        rows[i] = a + i * k * line;
    for (int64_t i = 0; i < k; i++)
        offsets[i] = i * line;
    cf_strip strip = {
        .a_rows = rows, .a_offsets = offsets, .rows = j->matmul->m, .cols = entries, .depth = k};
    for (int64_t col = 0; col < n; col++) {
        strip.b = (cf_lines){b + col * line, n * line, CF_F32};
        strip.c = (cf_target){sums + col * line, n * line, CF_F32};
        j->kernel->multiply(&strip);
    }
}

static void run_round(const job *j, int thread, int64_t first, int64_t count) {
    const cf_isa isa = j->a.isa;
    const int64_t m = j->matmul->m, n = j->matmul->n, k = j->matmul->k;
    char *a = j->context->scratch + (size_t)thread * thread_bytes(j->matmul, isa);
    char *b = a + panel_bytes(m, k, isa), *sums = b + panel_bytes(k, n, isa);
    cf_wide_panel(&j->a, (cf_patch){0, first, count, 0, m * k}, a);
    cf_wide_panel(&j->b, (cf_patch){0, first, count, 0, k * n}, b);
    multiply(j, a, b, sums, count);

    const cf_epilogue *epilogue = j->epilogue;
    const int64_t entry_bytes = m * n * (int64_t)sizeof(float);
    char *results = epilogue->finish ? sums + panel_bytes(m, n, isa)
                                     : (char *)epilogue->out + first * entry_bytes;
    cf_copy_plane(isa, (cf_plane){results, m * n, 1}, (cf_plane){sums, 1, j->a.width}, count, m * n,
                  sizeof(float));
    for (int64_t i = 0; epilogue->finish && i < count; i++)
        epilogue->finish(epilogue->shared, thread,
                         &(cf_tile){first + i, 0, m, 0, n, results + i * entry_bytes, n});
}

static void run_task(void *shared, int thread, int64_t task) {
    const job *j = shared;
    const int64_t width = j->a.width, start = task * ROUNDS_PER_TASK * width;
    const int64_t end = cf_min64(start + ROUNDS_PER_TASK * width, j->matmul->batch);
    for (int64_t first = start; first < end; first += width)
        run_round(j, thread, first, cf_min64(width, end - first));
}

cf_status cf_tiny_batch_run(const cf_matmul_call *matmul, const cf_epilogue *epilogue,
                            const cf_context *context) {
    const cf_matrix *a = &matmul->a, *b = &matmul->b;
    cf_axis axes[2][MOST_AXES];
    job j = {matmul,
             epilogue,
             context,
             cf_find_microkernel(context, CF_F32, CF_F32, CF_LAYOUT_CHANNELS),
             across_entries(a, matmul->batch, a->outer, a->inner, axes[0], context->isa),
             across_entries(b, matmul->batch, b->inner, b->outer, axes[1], context->isa)};
    cf_buffer_pin(a->weight, CF_PIN_PRODUCT);
    cf_buffer_pin(b->weight, CF_PIN_PRODUCT);
    cf_status status = cf_parallel_cancellable(
        cf_threads_for(context, nanoseconds(matmul)),
        cf_ceil_div(matmul->batch, ROUNDS_PER_TASK * j.a.width), nanoseconds(matmul), run_task, &j);
    cf_buffer_unpin(b->weight, CF_PIN_PRODUCT);
    cf_buffer_unpin(a->weight, CF_PIN_PRODUCT);
    return status;
}
