#include "fusion/tiling.h"

#include "core/memory.h"

#include <stdlib.h>

enum {
    SHORT_RUN = 16,          /* Below this, buffering costs less than the lanes left idle. */
    LONG_ENOUGH = 256,       /* Elements that hide the cost of calling a loop. */
    L1_BYTES = 24 << 10,     /* What a block may keep in the first cache, */
    L2_BYTES = 256 << 10,    /* and in the second. */
    GATHER_BYTES = 96 << 10, /* Of a block with gathers, each of which is slow to start. */
    LANE_BYTES = 64 << 10,   /* Of a reduction's rows of accumulators. */
    DIRECT_BLOCK = 16 << 10, /* Elements in a block that keeps nothing in either. */
    TRANSPOSE_P = 32,
    TRANSPOSE_Q = 128
};

typedef struct {
    const cf_space *space;
    const cf_map *const *maps;
    int map_count;
} touches;

static int innermost(cf_axes axes) { return 31 - __builtin_clz(axes); }
static cf_axes just(int axis) { return (cf_axes)1 << axis; }

static bool merge(const touches *all, int outer, int inner) {
    for (int i = 0; i < all->map_count; i++)
        if (all->maps[i]->stride[outer] != all->maps[i]->stride[inner] * all->space->extent[inner])
            return false;
    return true;
}

/* The innermost of `axes`, and those before it that every map crosses as if they were one. */
static cf_axes innermost_run(const touches *all, cf_axes axes) {
    cf_axes run = 0;
    for (int inner = -1; axes && (inner < 0 || merge(all, innermost(axes), inner)); axes &= ~run) {
        inner = innermost(axes);
        run |= just(inner);
    }
    return run;
}

/* The axes that vectors run along. A short run takes in the next ones, at the price of buffering
 * whatever does not cross them evenly: a trailing axis of 3 would leave most lanes idle. */
static cf_axes vector_axes(const touches *all, cf_axes axes, int64_t *period) {
    cf_axes run = innermost_run(all, axes);
    *period = 1;
    if (cf_space_size(all->space, run) >= SHORT_RUN) return run;
    while (run != axes && cf_space_size(all->space, run) < LONG_ENOUGH) {
        *period = cf_space_size(all->space, run);
        run |= innermost_run(all, axes & ~run);
    }
    return run;
}

/* The axes that a loop's rows run along. If some operand is transposed, it is the one along which
 * that is contiguous, so that a block uses the whole of each cache line that it touches. */
static cf_axes row_axes(const touches *all, cf_axes axes, cf_axes vector) {
    for (int i = 0; vector && i < all->map_count; i++) {
        if (llabs(all->maps[i]->stride[innermost(vector)]) <= 1) continue;
        for (cf_axes rest = axes; rest; rest &= ~just(innermost(rest)))
            if (llabs(all->maps[i]->stride[innermost(rest)]) == 1) return innermost_run(all, rest);
    }
    cf_axes best = innermost_run(all, axes);
    int64_t cols = cf_space_size(all->space, vector);
    for (cf_axes rest = axes & ~best, run; rest; rest &= ~run) {
        if (cf_space_size(all->space, best) * cols >= LONG_ENOUGH) break;
        run = innermost_run(all, rest);
        if (cf_space_size(all->space, run) > cf_space_size(all->space, best)) best = run;
    }
    return best;
}

/* A matmul counts its positions in its own order, whatever views lie between it and the root. */
static cf_axis_list product_axes(const cf_group *group, unsigned role) {
    cf_axis_list list = cf_axis_list_of(cf_space_axes(&group->space, role));
    if (!group->product) return list;
    const int64_t *stride = group->product->map->stride;
    for (int i = 1; i < list.count; i++) {
        uint8_t axis = list.at[i];
        int j = i;
        for (; j > 0 && stride[list.at[j - 1]] < stride[axis]; j--)
            list.at[j] = list.at[j - 1];
        list.at[j] = axis;
    }
    return list;
}

cf_tiling cf_choose_tiling(const cf_group *group, const cf_map *const *maps, int map_count) {
    if (cf_group_is_tiled(group))
        return (cf_tiling){product_axes(group, CF_ROLE_BATCH), product_axes(group, CF_ROLE_M),
                           product_axes(group, CF_ROLE_N), 1};
    touches all = {&group->space, maps, map_count};
    cf_axes every = cf_space_all(&group->space), q = cf_space_axes(&group->space, CF_ROLE_ROW);
    int64_t period = 1;
    if (!group->row_extent) q = vector_axes(&all, every, &period);
    cf_axes p =
        group->across ? vector_axes(&all, every & ~q, &period) : row_axes(&all, every & ~q, q);
    return (cf_tiling){cf_axis_list_of(every & ~p & ~q), cf_axis_list_of(p), cf_axis_list_of(q),
                       period};
}

static int64_t positions(const cf_space *space, const cf_axis_list *list) {
    int64_t count = 1;
    for (int i = 0; i < list->count; i++)
        count *= space->extent[list->at[i]];
    return count;
}

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return cf_max64(low, cf_min64(value, high));
}

/* The largest multiple of `unit` up to `most`, but at least one unit. */
static int64_t multiple(int64_t most, int64_t unit) {
    return cf_max64(1, cf_quotient(most, unit)) * unit;
}

/* Blocks that keep nothing in cache are there only to be shared out among the threads. */
static int64_t direct_block(const cf_block_load *load, const cf_kernel *kernel) {
    enum { BLOCKS_PER_THREAD = 4 };
    int64_t share =
        cf_quotient(kernel->batch * kernel->p * kernel->q, load->threads * BLOCKS_PER_THREAD);
    return clamp(share, DIRECT_BLOCK / 2, 8 * DIRECT_BLOCK);
}

static void elementwise_blocks(const cf_group *group, const cf_tiling *tiling,
                               const cf_block_load *load, cf_kernel *kernel) {
    if (!load->buffered && cf_group_is_tiled(group)) { /* The matmul's tiles are the blocks. */
        kernel->block_p = kernel->p;
        kernel->block_q = kernel->q;
    } else if (load->buffered && tiling->period == 1 &&
               (load->transposed || cf_group_is_tiled(group)) && kernel->p >= SHORT_RUN) {
        kernel->block_p = TRANSPOSE_P;
        kernel->block_q = TRANSPOSE_Q;
    } else {
        const int64_t budget = load->gathers ? GATHER_BYTES : L1_BYTES;
        int64_t elements = load->buffered ? cf_max64(budget / load->bytes_per_element, LONG_ENOUGH)
                                          : direct_block(load, kernel);
        int64_t rows = load->transposed || load->shares_picks ? cf_min64(kernel->p, SHORT_RUN) : 1;
        int64_t unit = tiling->period * (tiling->period < SHORT_RUN ? 64 : 1);
        kernel->block_q = cf_min64(kernel->q, multiple(cf_quotient(elements, rows), unit));
        kernel->block_p = cf_max64(rows, cf_quotient(elements, kernel->block_q));
    }
    kernel->chunk_q = kernel->block_q;
}

/* Each stage is a call, and waits for the reductions of the one before. Spreading that over many
 * rows gains more than staying in the first cache does. */
static void along_blocks(const cf_block_load *load, cf_kernel *kernel) {
    int64_t elements = load->buffered ? L1_BYTES / load->bytes_per_element
                       : load->one_stage
                           ? DIRECT_BLOCK
                           : cf_min64(DIRECT_BLOCK, L2_BYTES / load->bytes_per_element);
    int64_t rows = cf_min64(cf_quotient(elements, kernel->block_q), LONG_ENOUGH);
    if (rows > 1 && kernel->batch == 1 && kernel->p * kernel->q > DIRECT_BLOCK / 4) {
        int64_t even_blocks = cf_round_up(cf_ceil_div(kernel->p, rows), load->threads);
        rows = cf_ceil_div(kernel->p, even_blocks);
    }
    kernel->block_p = cf_max64(rows, load->transposed ? SHORT_RUN : 1);
    kernel->chunk_q = CF_ROW_CHUNK;
}

static void across_blocks(const cf_block_load *load, cf_kernel *kernel) {
    int64_t budget = kernel->block_q < CF_FEW_LANES ? L1_BYTES : L2_BYTES;
    int64_t rows = load->one_stage && !load->buffered ? 1 : kernel->block_q;
    int64_t cols = clamp(budget / (rows * load->bytes_per_element), 2 * SHORT_RUN, 1024);
    if (load->lanes)
        cols = cf_min64(cols, LANE_BYTES / sizeof(float) / cf_min64(load->lanes, kernel->q));
    int64_t others = kernel->batch * cf_ceil_div(kernel->q, kernel->block_q);
    if (others < load->threads && kernel->p * kernel->q > DIRECT_BLOCK)
        cols = cf_min64(cols, cf_round_up(cf_ceil_div(kernel->p, load->threads), SHORT_RUN));
    kernel->block_p = multiple(cols, SHORT_RUN);
    kernel->chunk_q = load->lanes      ? load->lanes
                      : load->buffered ? cf_max64(CF_FEW_LANES, CF_ROW_CHUNK / kernel->block_p)
                                       : kernel->block_q;
}

void cf_choose_blocks(const cf_group *group, const cf_tiling *tiling, const cf_block_load *load,
                      cf_kernel *kernel) {
    kernel->batch = positions(&group->space, &tiling->batch);
    kernel->p = positions(&group->space, &tiling->p);
    kernel->q = positions(&group->space, &tiling->q);
    kernel->block_q = group->in_parts ? CF_ROW_PART : kernel->q;
    if (!group->row_extent)
        elementwise_blocks(group, tiling, load, kernel);
    else if (group->across)
        across_blocks(load, kernel);
    else
        along_blocks(load, kernel);
    kernel->block_p = cf_min64(kernel->block_p, kernel->p);
    kernel->block_q = cf_min64(kernel->block_q, kernel->q);
    kernel->chunk_q = cf_min64(kernel->chunk_q, kernel->block_q);
}

/* A loop hides the latency of a long chain of ops by interleaving several vectors of a row, which a
 * row of 16 or 32 channels does not have. Rows that lie end to end join for free, and so do those
 * that are all the same, once a few copies are made. Others are copied, if the chain is worth it.
 */
void cf_join_short_rows(cf_kernel *kernel) {
    enum {
        INTERLEAVED = 64,
        LONGEST_JOINED = 1024,
        BLOCK = 4096,
        LONG_CHAIN = 16,
        FEWEST_ROWS = 16
    };
    const int64_t q = kernel->q;
    if (kernel->reduces || kernel->stage_count != 1 || q % INTERLEAVED == 0 || q > LONG_ENOUGH ||
        kernel->block_q < q || kernel->block_p < FEWEST_ROWS)
        return;
    cf_stage *stage = kernel->stages;
    cf_operand *end = stage->args + stage->arg_count;
    bool copies = false;
    for (const cf_operand *arg = stage->args; arg < end; arg++) {
        if (arg->buffered || arg->access == CF_ACCESS_ROW) return;
        int64_t step = cf_walk_step(arg->p);
        copies |= arg->home == CF_HOME_MEMORY && step != 0 && step != q;
    }
    if (copies && (q > INTERLEAVED || stage->term_count < LONG_CHAIN)) return;
    kernel->joined = (int32_t)cf_min64(INTERLEAVED / (q & -q), LONGEST_JOINED / q);
    kernel->joined_block = (int32_t)multiple(BLOCK / q, kernel->joined);
    for (cf_operand *arg = stage->args; arg < end; arg++) {
        int64_t step = cf_walk_step(arg->p), rows = step ? kernel->joined_block : kernel->joined;
        if (arg->access == CF_ACCESS_SCALAR || (arg->home == CF_HOME_MEMORY && step == q)) continue;
        arg->scratch = kernel->scratch_bytes;
        kernel->scratch_bytes += cf_align((size_t)(rows * q) * cf_dtypes[arg->dtype].size);
    }
}
