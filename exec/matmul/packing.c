#include "exec/matmul/packing.h"

#include "core/memory.h"
#include "core/residence.h"
#include "exec/matmul/blocks/layout.h"

#include <stdlib.h>
#include <string.h>

/* A task packs about this much. */
enum { BAND_BYTES = 256 << 10 };

/* Packing takes this many lines of a panel at a time. */
enum { LINES_AT_ONCE = CF_SQUARE };

/* A large weight is packed in waves of columns, and drops the pages of each before the next. So
 * only one wave is ever in memory twice. */
enum { LEAST_WAVE_BYTES = 4 << 20, MOST_WAVES = 16 };

typedef struct {
    const cf_matmul_operand *operand;
    cf_form kind;
    char *packed;
    int64_t columns; /* The extent in whole panels. */
    int64_t column_bytes;
    int64_t first, count; /* The columns of the wave. */
    /* A band is a range of whichever walk has the longer stride, and all of the other. */
    bool by_k;
    int64_t band_length, bands;
} packing;

static int64_t outermost_stride(cf_walk walk) { return walk.rank ? llabs(walk.axes[0].stride) : 0; }

static packing packing_of(const cf_matmul_operand *operand, cf_form kind, const char *packed) {
    const cf_matrix *matrix = &operand->matrix;
    return (packing){.operand = operand,
                     .kind = kind,
                     .packed = (char *)packed,
                     .columns = cf_round_up(operand->extent, operand->width),
                     .column_bytes = kind == CF_FORM_VNNI ? 4 * cf_vnni_lines(operand->depth)
                                     : kind == CF_FORM_PAIRS
                                         ? 4 * cf_pair_lines(operand->depth)
                                         : cf_dtypes[operand->packed_dtype].size * operand->depth,
                     .by_k = kind < CF_FORM_BLOCKS &&
                             outermost_stride(matrix->inner) > outermost_stride(matrix->outer)};
}

int64_t cf_packed_bytes(const cf_matmul_operand *operand, cf_form kind) {
    packing job = packing_of(operand, kind, NULL);
    return cf_batch_entries(operand) * job.columns * job.column_bytes;
}

static char *packed_lines(const packing *job, cf_patch patch) {
    return job->packed + (patch.entry * job->columns + patch.outer) * job->column_bytes +
           patch.k * job->operand->width * cf_dtypes[job->operand->packed_dtype].size;
}

/* NULL unless the form is one of blocks. */
static const cf_block_format *format_of(cf_form kind) {
    return kind >= CF_FORM_BLOCKS ? &cf_block_formats[kind - CF_FORM_BLOCKS] : NULL;
}

/* Visits a range of whole panels, LINES_AT_ONCE lines or blocks of one at a time. */
static void visit_lines(const packing *job, cf_patch range,
                        void (*visit)(const packing *, cf_patch)) {
    const int64_t width = job->operand->width;
    const int64_t lines = LINES_AT_ONCE * (format_of(job->kind) ? format_of(job->kind)->bytes : 1);
    for (int64_t j = 0; j < range.count; j += width)
        for (int64_t k = 0; k < range.depth; k += lines)
            visit(job, (cf_patch){range.entry, range.outer + j, cf_min64(width, range.count - j),
                                  range.k + k, cf_min64(lines, range.depth - k)});
}

static void pair_lines(const cf_matmul_operand *operand, cf_patch patch, char *to) {
    _Alignas(CF_ALIGNMENT) char staged[LINES_AT_ONCE * CF_MAX_PANEL_BYTES + CF_SPARE_BYTES];
    CF_ISA_PICK(operand->isa, cf_pairs)
        ->pack_panel(to, cf_wide_panel(operand, patch, staged), patch.depth, 4 * operand->width);
}

static bool is_halved(const cf_matmul_operand *operand) {
    return operand->packed_dtype != operand->matrix.dtype;
}

/* From f32 to bf16, which is its high half. */
static void halve_lines(const cf_matmul_operand *operand, cf_patch patch, char *to) {
    _Alignas(CF_ALIGNMENT) uint32_t whole[LINES_AT_ONCE * CF_MAX_PANEL_BYTES / 4];
    cf_copy_panel(operand, patch, (char *)whole);
    for (int64_t i = 0, count = patch.depth * operand->width; i < count; i++)
        ((uint16_t *)to)[i] = (uint16_t)(whole[i] >> 16);
}

static void pack_lines(const packing *job, cf_patch patch) {
    if (format_of(job->kind)) {
        cf_interleave_blocks(format_of(job->kind), job->operand, patch, packed_lines(job, patch));
        return;
    }
    (job->kind == CF_FORM_VNNI    ? cf_read_vnni
     : job->kind == CF_FORM_PAIRS ? pair_lines
     : is_halved(job->operand)    ? halve_lines
                                  : cf_copy_panel)(job->operand, patch, packed_lines(job, patch));
}

/* Writes a panel's last line, from the others. */
static void finish_panel(void *shared, int thread, int64_t panel) {
    (void)thread;
    const packing *job = shared;
    const cf_isa isa = job->operand->isa;
    const int line_bytes = 4 * job->operand->width;
    char *first = job->packed + panel * job->operand->width * job->column_bytes;
    int64_t lines = job->column_bytes / 4 - 1;
    char *last = memset(first + lines * line_bytes, 0, (size_t)line_bytes);
    if (job->kind == CF_FORM_VNNI)
        CF_ISA_PICK(isa, cf_bytes)->sum_columns(last, first, lines, line_bytes);
    else
        *last = (char)CF_ISA_PICK(isa, cf_pairs)->has_tiny(first, lines * line_bytes);
}

static void pack_band(void *shared, int thread, int64_t task) {
    (void)thread;
    const packing *job = shared;
    cf_patch band = {task / job->bands, job->first, job->count, 0, job->operand->depth};
    int64_t start = task % job->bands * job->band_length;
    *(job->by_k ? &band.k : &band.outer) += start;
    int64_t *length = job->by_k ? &band.depth : &band.count;
    *length = cf_min64(job->band_length, *length - start);
    visit_lines(job, band, pack_lines);
}

static void pack_wave(packing *job, int threads) {
    const cf_matmul_operand *operand = job->operand;
    int64_t line_bytes =
        (job->by_k ? job->count : operand->depth) * cf_dtypes[operand->matrix.dtype].size;
    job->band_length =
        cf_round_up(cf_ceil_div(BAND_BYTES, line_bytes), job->by_k ? 8 : operand->width);
    job->bands = cf_ceil_div(job->by_k ? operand->depth : job->count, job->band_length);
    cf_parallel(threads, cf_batch_entries(operand) * job->bands, pack_band, job);
}

/* Whether it is one row-major or column-major matrix. */
static bool is_plain(const cf_matmul_operand *operand) {
    const cf_matrix *matrix = &operand->matrix;
    if (matrix->batch.rank || matrix->outer.rank != 1 || matrix->inner.rank != 1) return false;
    int64_t across = cf_walk_step(matrix->outer), along = cf_walk_step(matrix->inner);
    return (across == 1 && along == operand->extent) || (along == 1 && across == operand->depth);
}

/* Of a plain matrix. */
static void drop_first_columns(const packing *job, int64_t count) {
    const cf_matmul_operand *operand = job->operand;
    const int64_t size = cf_dtypes[operand->matrix.dtype].size;
    int64_t runs = job->by_k ? operand->depth : 1, run_bytes = count * operand->depth / runs * size;
    for (int64_t i = 0; i < runs; i++)
        cf_buffer_drop_pages(operand->matrix.weight,
                             (const char *)operand->matrix.data + i * operand->extent * size,
                             (size_t)run_bytes);
}

void cf_pack(const cf_matmul_operand *operand, cf_form kind, char *packed,
             const cf_context *context) {
    packing job = packing_of(operand, kind, packed);
    int64_t bytes = cf_packed_bytes(operand, kind);
    int64_t waves =
        is_plain(operand) ? cf_min64(cf_ceil_div(bytes, LEAST_WAVE_BYTES), MOST_WAVES) : 1;
    int64_t wave = cf_round_up(cf_ceil_div(operand->extent, waves), operand->width);
    int threads = cf_threads_for(context, bytes);
    for (; job.first < operand->extent; job.first += wave) {
        if (job.first) drop_first_columns(&job, job.first);
        job.count = cf_min64(wave, operand->extent - job.first);
        pack_wave(&job, threads);
    }
    const cf_buffer *weight = operand->matrix.weight;
    cf_buffer_drop_pages(weight, weight->data, weight->bytes);
    if (kind == CF_FORM_VNNI || kind == CF_FORM_PAIRS)
        cf_parallel(threads, cf_batch_entries(operand) * job.columns / operand->width, finish_panel,
                    &job);
}

static char stored_byte(char packed, cf_dtype dtype) {
    unsigned value = (unsigned)((signed char)packed - cf_vnni_bias(dtype));
    return (char)(value & ((1u << cf_dtypes[dtype].bits) - 1));
}

/* Element j of line k, counted from `from`. */
static inline void unpack_element(const packing *job, const char *from, int64_t k, int64_t j,
                                  char *to) {
    const cf_matmul_operand *operand = job->operand;
    const int size = cf_dtypes[operand->matrix.dtype].size;
    if (job->kind == CF_FORM_VNNI)
        *to = stored_byte(from[(k / 4 * operand->width + j) * 4 + k % 4], operand->matrix.dtype);
    else if (job->kind == CF_FORM_PAIRS)
        memcpy(to, from + (k / 2 * operand->width + j) * 4 + (k % 2 ? 0 : 2), 2);
    else if (is_halved(operand))
        memcpy((char *)memset(to, 0, 2) + 2, from + (k * operand->width + j) * 2, 2);
    else
        memcpy(to, from + (k * operand->width + j) * size, (size_t)size);
}

void cf_unpack_column(const cf_matmul_operand *operand, cf_form kind, const char *packed,
                      cf_patch part, char *to) {
    const packing job = packing_of(operand, kind, packed);
    const int64_t j = part.outer % operand->width;
    const char *from = packed_lines(&job, (cf_patch){.outer = part.outer - j});
    if (format_of(kind)) {
        cf_extract_blocks(format_of(kind), from, operand->width, j, part.k, part.depth, to);
        return;
    }
    for (int64_t k = part.k; k < part.k + part.depth;
         k++, to += cf_dtypes[operand->matrix.dtype].size)
        unpack_element(&job, from, k, j, to);
}

static void unpack_lines(const packing *job, cf_patch patch) {
    const cf_matmul_operand *operand = job->operand;
    const int size = cf_dtypes[operand->matrix.dtype].size;
    int64_t columns[CF_MAX_PANEL_BYTES / 4], lines[LINES_AT_ONCE];
    cf_walk_offsets(operand->matrix.outer, patch.outer, patch.count, size, columns);
    cf_walk_offsets(operand->matrix.inner, patch.k, patch.depth, size, lines);
    char *base = (char *)cf_matmul_operand_entry(operand, patch.entry);
    const char *from = packed_lines(job, patch);
    for (int64_t k = 0; k < patch.depth; k++)
        for (int64_t j = 0; j < patch.count; j++)
            unpack_element(job, from, k, j, base + lines[k] + columns[j]);
}

void cf_unpack(const cf_matmul_operand *operand, cf_form kind, const char *packed) {
    if (format_of(kind)) {
        for (int64_t j = 0; j < operand->extent; j++)
            cf_unpack_column(operand, kind, packed, (cf_patch){0, j, 1, 0, operand->depth},
                             (char *)operand->matrix.data + j * operand->depth);
        return;
    }
    packing job = packing_of(operand, kind, packed);
    for (int64_t entry = 0; entry < cf_batch_entries(operand); entry++)
        visit_lines(&job, (cf_patch){entry, 0, operand->extent, 0, operand->depth}, unpack_lines);
}
