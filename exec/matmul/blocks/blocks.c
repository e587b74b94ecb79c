/* A task is a block of rows under a few panels. Its thread first copies those rows, or quantises
 * them, and keeps them for its next task. Few rows then stream each panel from memory through the
 * registers. Many rows share a chunk of it that is expanded in the cache. */
#include "exec/matmul/blocks/blocks.h"

#include "core/error.h"
#include "core/residence.h"
#include "exec/matmul/blocks/kernels.h"
#include "exec/matmul/blocks/layout.h"
#include "exec/matmul/quantized.h"
#include "exec/matmul/schedule.h"
#include "exec/matmul/weights.h"

#include <string.h>

enum {
    /* Lengths of k. Each is whole stored blocks, and whole vectors of units. */
    TILED_CHUNK = 256,
    STREAMED_CHUNK = 2048,
    MOST_ROWS = 144,
    ROWS_BYTES = 6 << 20, /* Of the f32 rows of a task. */
    TILED_COLUMNS = 128,
    STREAMED_COLUMNS = 1024,
    TASKS_PER_THREAD = 8,
};

/* The operands on the right. */
enum { CODES, SCALES, ZEROS, RIGHT_OPERANDS };

/* The parts of a thread's scratch, after one for a chunk of each of those. */
enum { FLOATS = RIGHT_OPERANDS, BYTES, EXPANDED, SUMS, PARTS };

struct cf_blocks_plan {
    const cf_block_format *format;
    const cf_float_block_kernels *on_floats;
    const cf_byte_block_kernels *on_bytes; /* Or NULL. */
    const cf_microkernel *tile;            /* For dequantised panels. */
    bool streams;
    int threads, lanes, width;
    int64_t depth, chunk, nanoseconds;
    cf_cut rows, cols;
    int64_t float_stride, byte_stride, sum_stride;
    size_t parts[PARTS], thread_bytes;
};

/* Planning */

static const cf_byte_block_kernels *find_byte_kernels(const cf_context *context, int64_t format) {
    const cf_byte_block_row *row = *CF_ISA_PICK(context->isa, cf_byte_blocks);
    while (row->needs & ~context->features)
        row++;
    return &row->by_format[format];
}

static int64_t longest_part(cf_cut c) { return cf_ceil_div(cf_cut_units(c), c.parts) * c.unit; }

static void cut_tasks(cf_blocks_plan *p, const cf_matmul_call *product, int threads) {
    const int64_t m = product->m, unit = p->streams ? m : p->on_bytes ? p->lanes : CF_TILE_ROWS;
    const int64_t rows = cf_max64(unit, cf_min64(MOST_ROWS, ROWS_BYTES / 4 / p->depth));
    p->rows = (cf_cut){m, unit, cf_ceil_div(m, rows / unit * unit)};
    /* Then no two threads prepare the same rows. */
    if (m >= threads * MOST_ROWS / 2)
        p->rows.parts = cf_min64(cf_round_up(p->rows.parts, threads), cf_cut_units(p->rows));
    p->cols = (cf_cut){product->n, p->width, 1};
    int64_t parts = cf_ceil_div(product->n, p->streams ? STREAMED_COLUMNS : TILED_COLUMNS);
    if (threads > 1) {
        const int64_t wanted = cf_min64(TASKS_PER_THREAD, 1 + p->nanoseconds / threads / 20000);
        parts = cf_round_up(cf_max64(parts, threads * wanted / p->rows.parts), threads);
    }
    p->cols.parts = cf_min64(parts, cf_cut_units(p->cols));
    p->threads = (int)cf_min64(threads, p->rows.parts * p->cols.parts);
}

static void divide_scratch(cf_blocks_plan *p) {
    const int64_t rows = cf_round_up(longest_part(p->rows), CF_BLOCK_TILE_ROWS);
    const int64_t line = 4 * p->width, quantized = 4 * CF_QUANTIZED_FIELDS * p->lanes;
    const bool tiles_bytes = p->on_bytes && !p->streams;
    const int64_t floats = tiles_bytes ? TILED_CHUNK : cf_round_up(p->depth, CF_UNIT * p->lanes);
    p->float_stride = cf_line_stride(floats, CF_F32) + CF_SPARE_BYTES;
    p->byte_stride = cf_ceil_div(p->depth, tiles_bytes ? CF_UNIT : CF_UNIT * p->lanes) * quantized;
    p->sum_stride = cf_line_stride(longest_part(p->cols), CF_F32);
    const int64_t chunk = cf_min64(p->chunk, p->depth), units = cf_ceil_div(chunk, CF_UNIT);
    const int64_t scales = cf_has_scales_apart(p->format) ? 2 * units * line + CF_SPARE_BYTES : 0;
    const int64_t bytes[PARTS] = {
        [CODES] =
            cf_ceil_div(chunk, p->format->length) * p->format->bytes * p->width + CF_SPARE_BYTES,
        [SCALES] = scales,
        [ZEROS] = scales,
        [FLOATS] = p->float_stride * (tiles_bytes   ? p->lanes
                                      : p->on_bytes ? 1
                                                    : rows),
        [BYTES] =
            p->on_bytes ? p->byte_stride * (p->streams ? rows : cf_ceil_div(rows, p->lanes)) : 0,
        [EXPANDED] =
            p->streams ? 0 : units * (p->on_bytes ? CF_MOST_EXPANDED_LINES : CF_UNIT) * line,
        [SUMS] = rows * p->sum_stride};
    for (int part = 0; part < PARTS; part++) {
        p->parts[part] = p->thread_bytes;
        p->thread_bytes += cf_align((size_t)bytes[part]);
    }
}

const cf_blocks_plan *cf_blocks_prepare(const cf_matmul_call *product, const cf_context *context,
                                        cf_arena *arena, size_t *scratch_bytes) {
    cf_blocks_plan *p = CF_NEW(arena, cf_blocks_plan, 1);
    if (!p) return NULL;
    const int64_t format = product->attrs.at[CF_BLOCKS_FORMAT];
    p->format = &cf_block_formats[format];
    p->on_floats = &(*CF_ISA_PICK(context->isa, cf_float_blocks))[format];
    if (product->attrs.at[CF_BLOCKS_ON_BYTES]) p->on_bytes = find_byte_kernels(context, format);
    p->tile = cf_find_microkernel(context, CF_F32, CF_F32, CF_LAYOUT_PANEL);
    p->lanes = CF_ISA_PICK(context->isa, cf_microkernels)->vector_bytes / 4;
    p->width = CF_BLOCK_VECTORS * p->lanes;
    p->streams = product->m <= (p->on_bytes ? 2 : CF_MOST_STREAMED_ROWS);
    p->depth = cf_round_up(product->k, p->on_bytes ? CF_UNIT : CF_BLOCK_MULTIPLE);
    p->chunk = p->streams ? STREAMED_CHUNK : TILED_CHUNK;
    p->nanoseconds = cf_matmul_nanoseconds(product) / (p->on_bytes ? 3 : 1);
    cut_tasks(p, product, cf_threads_for(context, p->nanoseconds));
    divide_scratch(p);
    *scratch_bytes = (size_t)p->threads * p->thread_bytes;
    return p;
}

/* Running */

/* The first of the rows that a thread has prepared, or -1. Each is on a cache line of its own. */
typedef struct {
    _Alignas(CF_ALIGNMENT) int64_t row;
} prepared_rows;

typedef struct {
    const cf_blocks_plan *plan;
    const cf_matmul_call *product;
    const cf_epilogue *epilogue;
    cf_matmul_operand left, right[RIGHT_OPERANDS];
    cf_axis axes[RIGHT_OPERANDS][2];
    char *memory;
    prepared_rows *prepared;
} job;

/* One thread at one task. */
typedef struct {
    const job *job;
    const cf_blocks_plan *plan;
    char *scratch;
    cf_tile tile;
} worker;

static char *part_of(const worker *w, int part) { return w->scratch + w->plan->parts[part]; }

/* Fills `rows` lines of `depth` floats with the task's rows from `row`, and zeros past their ends.
 */
static cf_lines read_floats(const worker *w, int64_t row, int64_t rows, int64_t k, int64_t depth) {
    const int64_t stride = w->plan->float_stride;
    const cf_patch patch = {0, w->tile.row + row, cf_min64(rows, w->tile.rows - row), k,
                            cf_min64(depth, w->job->product->k - k)};
    char *to = part_of(w, FLOATS);
    cf_read_rows(&w->job->left, patch, to, stride);
    for (int64_t i = patch.depth < depth ? 0 : patch.count; i < rows; i++) {
        const int64_t filled = i < patch.count ? patch.depth : 0;
        memset(to + i * stride + 4 * filled, 0, (size_t)(4 * (depth - filled)));
    }
    return (cf_lines){to, stride, CF_F32};
}

/* Where the quantised activations of a line have a chunk. */
static char *bytes_at(const worker *w, int64_t line, int64_t k) {
    const cf_blocks_plan *p = w->plan;
    return part_of(w, BYTES) + line * p->byte_stride +
           k / CF_UNIT * 4 * CF_QUANTIZED_FIELDS * (p->streams ? 1 : p->lanes);
}

static void prepare_rows(const worker *w) {
    const cf_blocks_plan *p = w->plan;
    const int64_t rows = w->tile.rows, span = CF_UNIT * p->lanes;
    if (!p->on_bytes) {
        read_floats(w, 0, p->streams && rows > 1 ? cf_round_up(rows, CF_BLOCK_TILE_ROWS) : rows, 0,
                    p->depth);
    } else if (p->streams) {
        for (int64_t row = 0; row < rows; row++) {
            const char *floats = read_floats(w, row, 1, 0, cf_round_up(p->depth, span)).data;
            for (int64_t k = 0; k < p->depth; k += span)
                p->on_bytes->quantize(bytes_at(w, row, k),
                                      (cf_lines){floats + 4 * k, 4 * CF_UNIT, CF_F32}, 1);
        }
    } else {
        for (int64_t line = 0; line * p->lanes < rows; line++) {
            for (int64_t k = 0; k < p->depth; k += TILED_CHUNK) {
                const int64_t depth = cf_min64(TILED_CHUNK, p->depth - k);
                p->on_bytes->quantize(bytes_at(w, line, k),
                                      read_floats(w, line * p->lanes, p->lanes, k, depth),
                                      depth / CF_UNIT);
            }
        }
    }
}

/* The patch of an operand that has `count` elements for every `length` of k. */
static cf_patch coarser(cf_patch patch, int64_t length, int64_t count) {
    const int64_t end = cf_ceil_div(patch.k + patch.depth, length) * count;
    patch.k = cf_quotient(patch.k, length) * count;
    patch.depth = end - patch.k;
    return patch;
}

static cf_patch codes_of(const cf_block_format *format, cf_patch patch) {
    return cf_has_scales_apart(format) ? coarser(patch, 32 / format->low.bits, 1)
                                       : coarser(patch, format->length, format->bytes);
}

static cf_block_panel read_panel(const worker *w, cf_patch patch) {
    const cf_block_format *format = w->plan->format;
    const cf_matmul_operand *right = w->job->right;
    const cf_patch codes = codes_of(format, patch);
    cf_block_panel panel = {part_of(w, CODES), .depth = patch.depth};
    if (!cf_has_scales_apart(format)) {
        if (right[CODES].packed)
            panel.data = cf_stored_panel(&right[CODES], codes).data;
        else
            cf_interleave_blocks(format, &right[CODES], codes, part_of(w, CODES));
        return panel;
    }
    panel.block = w->job->product->attrs.at[CF_BLOCKS_LENGTH];
    const cf_patch blocks = coarser(patch, panel.block, 1);
    panel.left_in_block = (blocks.k + 1) * panel.block - patch.k;
    panel.data = cf_wide_panel(&right[CODES], codes, part_of(w, CODES));
    panel.scales = cf_wide_panel(&right[SCALES], blocks, part_of(w, SCALES));
    if (right[ZEROS].extent) panel.zeros = cf_wide_panel(&right[ZEROS], blocks, part_of(w, ZEROS));
    return panel;
}

static cf_patch patch_at(const worker *w, int64_t col, int64_t k) {
    const cf_blocks_plan *p = w->plan;
    return (cf_patch){0, col, cf_min64(p->width, p->cols.extent - col), k,
                      cf_min64(p->chunk, p->depth - k)};
}

static cf_target sums_under(const worker *w, cf_patch patch) {
    return (cf_target){part_of(w, SUMS) + 4 * (patch.outer - w->tile.col), w->plan->sum_stride,
                       CF_F32};
}

static void stream_patch(const worker *w, cf_patch patch) {
    const cf_blocks_plan *p = w->plan;
    const cf_block_panel panel = read_panel(w, patch);
    const cf_target sums = sums_under(w, patch);
    const cf_lines floats = {part_of(w, FLOATS) + 4 * patch.k, p->float_stride, CF_F32};
    if (p->on_bytes)
        for (int64_t i = 0; i < w->tile.rows; i++)
            p->on_bytes->stream_row(&panel, bytes_at(w, i, patch.k), sums.data + i * sums.stride);
    else if (w->tile.rows == 1)
        p->on_floats->stream_row(&panel, floats.data, sums.data);
    else if (w->tile.rows <= CF_BLOCK_TILE_ROWS)
        p->on_floats->stream_tile(&panel, floats, sums);
    else
        p->on_floats->stream_tall_tile(&panel, floats, sums);
}

/* How `tiles` tiles of `steps` steps each should prefetch the codes of a patch. */
static cf_ahead ahead_of(const worker *w, cf_patch patch, int64_t tiles, int64_t steps) {
    const cf_matmul_operand *codes = &w->job->right[CODES];
    if (!codes->packed || patch.count <= 0) return (cf_ahead){0};
    return cf_panel_ahead(codes, codes_of(w->plan->format, patch), tiles, steps);
}

static void tile_bytes(const worker *w, cf_patch patch, cf_patch next) {
    const cf_blocks_plan *p = w->plan;
    const cf_block_panel panel = read_panel(w, patch);
    const int64_t tiles = cf_ceil_div(w->tile.rows, CF_BLOCK_TILE_ROWS);
    const int64_t units = patch.depth / CF_UNIT;
    const cf_ahead ahead = ahead_of(w, next, tiles, units);
    p->on_bytes->expand(&panel, part_of(w, EXPANDED));
    p->on_bytes->multiply(&(cf_block_strip){.expanded = part_of(w, EXPANDED),
                                            .units = units,
                                            .a = {bytes_at(w, 0, patch.k), p->byte_stride, CF_I8},
                                            .sums = sums_under(w, patch),
                                            .rows = tiles * CF_BLOCK_TILE_ROWS,
                                            .ahead = ahead.tiles ? ahead.start : (uintptr_t)w,
                                            .ahead_step = cf_min64(ahead.step, CF_CACHE_LINE)});
}

static void tile_floats(const worker *w, cf_patch patch, cf_patch next) {
    const cf_blocks_plan *p = w->plan;
    const cf_block_panel panel = read_panel(w, patch);
    const int64_t line_bytes = cf_panel_bytes(w->job->left.isa), width = line_bytes / 4;
    const char *rows[MOST_ROWS];
    int64_t offsets[TILED_CHUNK];
    for (int64_t i = 0; i < w->tile.rows; i++)
        rows[i] = part_of(w, FLOATS) + i * p->float_stride + 4 * patch.k;
    for (int64_t k = 0; k < patch.depth; k++)
        offsets[k] = 4 * k;
    p->on_floats->dequantize(&panel, part_of(w, EXPANDED));
    cf_strip strip = {.a_rows = rows,
                      .a_offsets = offsets,
                      .b = {part_of(w, EXPANDED), line_bytes, CF_F32},
                      .c = sums_under(w, patch),
                      .rows = w->tile.rows,
                      .depth = patch.depth,
                      .resume = true,
                      .ahead =
                          ahead_of(w, next, cf_ceil_div(w->tile.rows, CF_TILE_ROWS), patch.depth)};
    for (int64_t j = 0; j < patch.count; j += width) {
        strip.cols = cf_min64(width, patch.count - j);
        p->tile->multiply(&strip);
        strip.b.data += patch.depth * line_bytes;
        strip.c.data += line_bytes;
    }
}

/* Few rows take the weights in the order of memory. Many take a chunk under every panel in turn, so
 * that their own part of it stays in the cache. */
static cf_patch patch_after(const worker *w, cf_patch patch) {
    enum { FEW_ROWS = 32 };
    const int64_t end = w->tile.col + w->tile.cols;
    const int64_t col = patch.outer + w->plan->width, k = patch.k + patch.depth;
    if (w->tile.rows > FEW_ROWS && col < end) return patch_at(w, col, patch.k);
    if (k == w->plan->depth) return patch_at(w, col, 0);
    return patch_at(w, w->tile.rows > FEW_ROWS ? w->tile.col : patch.outer, k);
}

static void run_task(void *shared, int thread, int64_t task) {
    const job *j = shared;
    const cf_blocks_plan *p = j->plan;
    const int64_t row_part = cf_quotient(task, p->cols.parts);
    const int64_t col_part = task - row_part * p->cols.parts;
    worker w = {j, p, j->memory + (size_t)thread * p->thread_bytes,
                .tile = {.row = cf_cut_start(p->rows, row_part),
                         .col = cf_cut_start(p->cols, col_part),
                         .stride = p->sum_stride / 4}};
    w.tile.rows = cf_cut_start(p->rows, row_part + 1) - w.tile.row;
    w.tile.cols = cf_cut_start(p->cols, col_part + 1) - w.tile.col;
    const int64_t rows =
        w.tile.rows == 1 && p->streams ? 1 : cf_round_up(w.tile.rows, CF_BLOCK_TILE_ROWS);
    w.tile.data = memset(part_of(&w, SUMS), 0, (size_t)(rows * p->sum_stride));
    if (j->prepared[thread].row != w.tile.row) prepare_rows(&w);
    j->prepared[thread].row = w.tile.row;
    for (cf_patch patch = patch_at(&w, w.tile.col, 0), next; patch.outer < w.tile.col + w.tile.cols;
         patch = next) {
        next = patch_after(&w, patch);
        if (p->streams)
            stream_patch(&w, patch);
        else
            (p->on_bytes ? tile_bytes : tile_floats)(&w, patch, next);
    }
    cf_finish_tile(j->epilogue, j->product, j->left.isa, thread, &w.tile);
}

/* A contiguous [n, length] operand, read as `wide`. */
static void describe_right(job *j, int which, cf_matrix matrix, int64_t length, cf_dtype wide) {
    const int64_t n = j->product->n;
    j->axes[which][0] = (cf_axis){n, length};
    j->axes[which][1] = (cf_axis){length, 1};
    matrix.batch = (cf_walk){0};
    matrix.outer = (cf_walk){n > 1, &j->axes[which][0]};
    matrix.inner = (cf_walk){length > 1, &j->axes[which][1]};
    j->right[which] = cf_matmul_operand_of(&matrix, n, length, wide, j->left.isa);
    j->right[which].width = j->plan->width;
}

static cf_status find_weights(job *j, const cf_context *context) {
    const cf_matmul_call *product = j->product;
    const cf_block_format *format = j->plan->format;
    const int64_t length = product->attrs.at[CF_BLOCKS_LENGTH];
    const int64_t blocks = cf_ceil_div(product->k, length);
    if (!cf_has_scales_apart(format)) {
        describe_right(j, CODES, product->b, blocks * format->bytes, CF_U8);
        return cf_use_packed_weights(&j->right[CODES],
                                     CF_FORM_BLOCKS + product->attrs.at[CF_BLOCKS_FORMAT], context);
    }
    cf_matrix words = product->b;
    words.dtype = CF_I32;
    describe_right(j, CODES, words, blocks * length * format->low.bits / 32, CF_I32);
    for (int i = SCALES; i <= (format->scaling == CF_SCALED_WITH_ZEROS ? ZEROS : SCALES); i++)
        describe_right(j, i, product->extras[i - SCALES], blocks, CF_F32);
    for (int i = 0; i < RIGHT_OPERANDS; i++)
        CF_TRY(cf_use_packed_weights(&j->right[i], CF_FORM_PANELS, context));
    return CF_OK;
}

static void visit_stored_weights(const job *j, void (*visit)(cf_buffer *, cf_pin)) {
    visit(j->left.matrix.weight, CF_PIN_PRODUCT);
    for (int i = 0; i < RIGHT_OPERANDS; i++)
        if (!j->right[i].packed) visit(j->right[i].matrix.weight, CF_PIN_PRODUCT);
}

cf_status cf_blocks_run(const cf_blocks_plan *plan, const cf_matmul_call *product,
                        const cf_epilogue *epilogue, const cf_context *context) {
    prepared_rows prepared[plan->threads];
    for (int i = 0; i < plan->threads; i++)
        prepared[i].row = -1;
    job j = {plan,
             product,
             epilogue,
             cf_matmul_operand_of(&product->a, product->m, product->k, CF_F32, context->isa),
             .memory = context->scratch,
             .prepared = prepared};
    CF_TRY(find_weights(&j, context));
    visit_stored_weights(&j, cf_buffer_pin);
    cf_status status = cf_parallel_cancellable(plan->threads, plan->rows.parts * plan->cols.parts,
                                               plan->nanoseconds, run_task, &j);
    visit_stored_weights(&j, cf_buffer_unpin);
    return status;
}
