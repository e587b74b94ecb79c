#include "exec/matmul/operand.h"

#include "core/memory.h"
#include "exec/copy.h"
#include "exec/matmul/microkernel.h"

#include <stdlib.h>
#include <string.h>

/* Scattered elements are gathered this many at a time. It is a multiple of every vector's length.
 */
enum { GATHERED = 256 };

/* A contiguous run shorter than this costs more to widen on its own than to gather. */
enum { SHORTEST_RUN = 8 };

int64_t cf_distinct_entry(cf_walk batch, int64_t entry) {
    int64_t distinct = 0, scale = 1;
    for (int i = batch.rank - 1; i >= 0 && entry; i--) {
        cf_axis axis = batch.axes[i];
        int64_t outer = cf_quotient(entry, axis.extent);
        if (axis.stride) {
            distinct += (entry - outer * axis.extent) * scale;
            scale *= axis.extent;
        }
        entry = outer;
    }
    return distinct;
}

static bool has_long_runs(cf_walk walk) {
    return cf_walk_is_dense(walk) ||
           (cf_walk_step(walk) == 1 && walk.axes[walk.rank - 1].extent >= SHORTEST_RUN);
}

void cf_walk_offsets(cf_walk walk, int64_t start, int64_t count, int size, int64_t *offsets) {
    if (walk.rank <= 1) {
        const int64_t step = cf_walk_step(walk) * size;
        for (int64_t i = 0, offset = start * step; i < count; i++, offset += step)
            offsets[i] = offset;
        return;
    }
    /* The two inner axes are counted by hand, because a window's are too short to divide for. */
    cf_axis inner = walk.axes[walk.rank - 1], middle = walk.axes[walk.rank - 2];
    int64_t line = cf_quotient(start, inner.extent), column = start - line * inner.extent;
    for (int64_t done = 0; done < count;) {
        int64_t base = cf_walk_offset(walk, line * inner.extent);
        int64_t end = (cf_quotient(line, middle.extent) + 1) * middle.extent;
        for (; line < end && done < count; line++, base += middle.stride, column = 0)
            for (; column < inner.extent && done < count; column++)
                offsets[done++] = (base + column * inner.stride) * size;
    }
}

static inline void gather(char *to, const char *base, const int64_t *offsets, int64_t count,
                          size_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * size, base + offsets[i], size);
}

static void gather_elements(char *to, const char *base, const int64_t *offsets, int64_t count,
                            int size) {
    switch (size) {
    case 1: gather(to, base, offsets, count, 1); break;
    case 2: gather(to, base, offsets, count, 2); break;
    case 4: gather(to, base, offsets, count, 4); break;
    default: gather(to, base, offsets, count, 8); break;
    }
}

/* Widens or transposes each rectangle that is evenly spaced across and contiguous along. */
static void copy_rectangles(const cf_matmul_operand *operand, const char *base, cf_span across,
                            cf_span along, cf_target to, bool transposed) {
    const int size = cf_dtypes[operand->matrix.dtype].size, wide = cf_dtypes[to.dtype].size;
    cf_lines from = {NULL, cf_walk_step(across.walk) * size, operand->matrix.dtype};
    for (int64_t i = 0, lines; i < across.count; i += lines) {
        lines = cf_run_length(across.walk, across.first + i, across.count - i);
        const char *first = base + cf_walk_offset(across.walk, across.first + i) * size;
        for (int64_t j = 0, count; j < along.count; j += count) {
            count = cf_run_length(along.walk, along.first + j, along.count - j);
            from.data = first + cf_walk_offset(along.walk, along.first + j) * size;
            cf_target part = to;
            part.data += transposed ? j * to.stride + i * wide : i * to.stride + j * wide;
            (transposed ? operand->kernels->transpose : operand->kernels->widen)(part, from, lines,
                                                                                 count);
        }
    }
}

/* A few of each span, read in the order of `lines`, and written a line for each of those. */
static void copy_across(const cf_matmul_operand *operand, const char *base, cf_span lines,
                        cf_span along, char *to, int64_t stride) {
    const int size = cf_dtypes[operand->matrix.dtype].size;
    _Alignas(CF_ALIGNMENT) char staged[CF_SQUARE * CF_SQUARE * 2];
    const int64_t most = cf_min64(CF_SQUARE, (int64_t)sizeof staged / CF_SQUARE / size);
    for (int64_t j = 0; j < along.count; j += most) {
        cf_span some = {along.walk, along.first + j, cf_min64(most, along.count - j)};
        cf_gather_region(operand->isa, &(cf_copy_region){(char *)base, some, lines, size, 0},
                         staged);
        cf_copy_plane(operand->isa, (cf_plane){to + j * size, stride / size, 1},
                      (cf_plane){staged, 1, lines.count}, lines.count, some.count, size);
    }
}

static bool lines_are_nearer(cf_span lines, cf_span along) {
    return lines.count > 1 && llabs(cf_walk_step(lines.walk)) < llabs(cf_walk_step(along.walk));
}

void cf_copy_panel(const cf_matmul_operand *operand, cf_patch patch, char *to) {
    const int size = cf_dtypes[operand->matrix.dtype].size;
    const int64_t stride = operand->width * size;
    const char *base = cf_matmul_operand_entry(operand, patch.entry);
    cf_span lines = {operand->matrix.inner, patch.k, patch.depth};
    cf_span along = {operand->matrix.outer, patch.outer, patch.count};
    if (patch.count < operand->width) memset(to, 0, (size_t)(patch.depth * stride));
    if (patch.count == operand->width && !lines_are_nearer(lines, along))
        cf_gather_region(operand->isa, &(cf_copy_region){(char *)base, lines, along, size, 0}, to);
    else
        copy_across(operand, base, lines, along, to, stride);
}

/* As a convolution's weights lie: line by line, each element would be a miss of the cache. */
static void gather_across(const cf_matmul_operand *operand, const char *base, cf_span lines,
                          cf_span along, cf_target to) {
    _Alignas(CF_ALIGNMENT) char stored[CF_SQUARE * CF_MAX_PANEL_BYTES];
    cf_lines from = {stored, CF_MAX_PANEL_BYTES, operand->matrix.dtype};
    for (int64_t i = 0; i < lines.count; i += CF_SQUARE, to.data += CF_SQUARE * to.stride) {
        cf_span some = {lines.walk, lines.first + i, cf_min64(CF_SQUARE, lines.count - i)};
        copy_across(operand, base, some, along, stored, from.stride);
        operand->kernels->widen(to, from, some.count, along.count);
    }
}

static void gather_lines(const cf_matmul_operand *operand, const char *base, cf_span lines,
                         cf_span along, cf_target to) {
    const int size = cf_dtypes[operand->matrix.dtype].size, wide = cf_dtypes[to.dtype].size;
    int64_t offsets[GATHERED], staged[GATHERED];
    cf_lines from = {(const char *)staged, 0, operand->matrix.dtype};
    for (int64_t j = 0; j < along.count; j += GATHERED) {
        int64_t count = cf_min64(GATHERED, along.count - j);
        cf_walk_offsets(along.walk, along.first + j, count, size, offsets);
        for (int64_t i = 0; i < lines.count; i++) {
            const char *line = base + cf_walk_offset(lines.walk, lines.first + i) * size;
            gather_elements((char *)staged, line, offsets, count, size);
            cf_target part = {to.data + i * to.stride + j * wide, 0, to.dtype};
            operand->kernels->widen(part, from, 1, count);
        }
    }
}

/* Writes a line for each position of `lines`. A run that starts inside a vector writes past its
 * line's end, which is harmless only in lines that have room to spare, or are written in order. */
static void read_lines(const cf_matmul_operand *operand, int64_t entry, cf_span lines,
                       cf_span along, cf_target to) {
    const char *base = cf_matmul_operand_entry(operand, entry);
    bool one_run = cf_run_length(along.walk, along.first, along.count) == along.count;
    bool roomy = to.stride >= along.count * cf_dtypes[to.dtype].size + CF_SPARE_BYTES;
    if (has_long_runs(along.walk) && (one_run || roomy)) {
        copy_rectangles(operand, base, lines, along, to, false);
    } else if (has_long_runs(along.walk)) {
        for (int64_t i = 0; i < lines.count; i++, to.data += to.stride)
            copy_rectangles(operand, base, (cf_span){lines.walk, lines.first + i, 1}, along, to,
                            false);
    } else if (has_long_runs(lines.walk) && one_run && cf_dtypes[to.dtype].size == 4) {
        copy_rectangles(operand, base, along, lines, to, true);
    } else if (along.count <= operand->width && lines_are_nearer(lines, along)) {
        gather_across(operand, base, lines, along, to);
    } else {
        gather_lines(operand, base, lines, along, to);
    }
}

void cf_read_rows(const cf_matmul_operand *operand, cf_patch patch, char *to, int64_t stride) {
    read_lines(operand, patch.entry, (cf_span){operand->matrix.outer, patch.outer, patch.count},
               (cf_span){operand->matrix.inner, patch.k, patch.depth},
               (cf_target){to, stride, operand->wide});
}

void cf_read_columns(const cf_matmul_operand *operand, cf_patch patch, char *to, int64_t stride) {
    read_lines(operand, patch.entry, (cf_span){operand->matrix.inner, patch.k, patch.depth},
               (cf_span){operand->matrix.outer, patch.outer, patch.count},
               (cf_target){to, stride, operand->wide});
}

static cf_lines packed_panel(const cf_matmul_operand *operand, cf_patch patch) {
    int64_t size = cf_dtypes[operand->packed_dtype].size;
    int64_t column = cf_packed_column(operand, patch);
    return (cf_lines){operand->packed + (column * operand->depth + patch.k * operand->width) * size,
                      operand->width * size, operand->packed_dtype};
}

static const char *first_element(const cf_matmul_operand *operand, cf_patch patch) {
    const cf_matrix *matrix = &operand->matrix;
    int64_t offset =
        cf_walk_offset(matrix->outer, patch.outer) + cf_walk_offset(matrix->inner, patch.k);
    return cf_matmul_operand_entry(operand, patch.entry) + offset * cf_dtypes[matrix->dtype].size;
}

cf_lines cf_stored_panel(const cf_matmul_operand *operand, cf_patch patch) {
    if (operand->packed) return packed_panel(operand, patch);
    const cf_matrix *matrix = &operand->matrix;
    cf_lines lines = {NULL, cf_walk_step(matrix->inner) * cf_dtypes[matrix->dtype].size,
                      matrix->dtype};
    if (cf_walk_is_dense(matrix->outer) && matrix->inner.rank <= 1)
        lines.data = first_element(operand, patch);
    return lines;
}

const char *cf_wide_panel(const cf_matmul_operand *operand, cf_patch patch, char *scratch) {
    int64_t stride = operand->width * cf_dtypes[operand->wide].size;
    if (!operand->packed) {
        /* The kernels compute on the unused lanes too, where a stale subnormal would be slow. */
        const int vector_bytes = CF_ISA_PICK(operand->isa, cf_microkernels)->vector_bytes;
        if (patch.count * cf_dtypes[operand->wide].size + vector_bytes <= stride)
            memset(scratch, 0, (size_t)(patch.depth * stride));
        cf_read_columns(operand, patch, scratch, stride);
        return scratch;
    }
    cf_lines stored = packed_panel(operand, patch);
    if (stored.dtype == operand->wide) return stored.data;
    operand->kernels->widen((cf_target){scratch, stride, operand->wide}, stored, patch.depth,
                            operand->width);
    return scratch;
}

cf_ahead cf_panel_ahead(const cf_matmul_operand *operand, cf_patch patch, int64_t tiles,
                        int64_t steps) {
    if (operand->packed) {
        cf_lines lines = packed_panel(operand, patch);
        int64_t step = cf_ceil_div(lines.stride * patch.depth, tiles * steps);
        return (cf_ahead){(uintptr_t)lines.data, step, step * steps, tiles};
    }
    /* Each tile takes one cache line of every contiguous run. */
    const cf_matrix *matrix = &operand->matrix;
    int64_t size = cf_dtypes[matrix->dtype].size;
    bool by_k = cf_walk_step(matrix->outer) == 1;
    cf_walk runs = by_k ? matrix->inner : matrix->outer;
    if (runs.rank != 1 || (!by_k && cf_walk_step(matrix->inner) != 1)) return (cf_ahead){0};
    int64_t run_bytes = (by_k ? patch.count : patch.depth) * size;
    return (cf_ahead){(uintptr_t)first_element(operand, patch), cf_walk_step(runs) * size,
                      CF_CACHE_LINE, run_bytes / CF_CACHE_LINE + 1};
}
