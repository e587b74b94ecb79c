#include "exec/matmul/microkernel.h"

#include "core/integers.h"

static bool takes(const cf_microkernel *row, cf_dtype b) {
    return row->layout == CF_LAYOUT_VNNI ? cf_dtypes[b].bits <= cf_dtypes[row->b].bits
                                         : b == row->b;
}

const cf_microkernel *cf_find_microkernel(const cf_context *context, cf_dtype b, cf_dtype sum,
                                          cf_panel_layout layout, int64_t cols) {
    const cf_microkernel_table *table = CF_ISA_PICK(context->isa, cf_microkernels);
    for (const cf_microkernel *row = table->rows; row < table->rows + table->count; row++)
        if (row->layout == layout && row->sum == sum && takes(row, b) &&
            !(row->needs & ~context->features) &&
            row->vectors * table->vector_bytes >= cols * cf_dtypes[sum].size)
            return row;
    return NULL;
}

/* The tiles differ by one row at most: a last tile of one or two would wait on its own sums. */
void cf_multiply_strip(const cf_microkernel *kernel, const cf_strip *strip) {
    if (strip->rows <= CF_TILE_ROWS) {
        kernel->tiles(strip, (cf_tile_run){.count = 1, .rows = (int)strip->rows});
        return;
    }
    int64_t tiles = (strip->rows + CF_TILE_ROWS - 1) / CF_TILE_ROWS;
    int rows = (int)cf_quotient(strip->rows, tiles);
    int64_t taller = strip->rows - rows * tiles;
    if (taller) kernel->tiles(strip, (cf_tile_run){0, 0, taller, rows + 1});
    kernel->tiles(strip, (cf_tile_run){taller * (rows + 1), taller, tiles - taller, rows});
}
