/* Attention in which each query sees one range of the keys, at the cost of that range.
 *
 * The queries of all the heads that share a key head are the rows of one entry, so they share each
 * pass over its keys and values. A block of rows has its scores taken, made into weights, and
 * applied to the values. Every sum has the order of the primitives that attention decomposes into.
 */
#include "exec/library/attend.h"

#include "core/error.h"
#include "core/memory.h"
#include "exec/library/parts.h"
#include "fusion/kernel.h"
#include "graph/attention.h"

#include <math.h>
#include <string.h>

enum { QUERIES, KEYS, VALUES, ENDS, STARTS };
enum { BATCH, HEADS, LENGTH, DEPTH };

enum {
    TILE = CF_ATTEND_TILE_ROWS,
    FEWEST_ROWS = 4 * TILE, /* Of a block whose entry has more. */
    MOST_ROWS = 16 * TILE,
    SCORES_BYTES = 384 << 10, /* Of a block, unless the fewest rows take more. */
    VALUES_BYTES = 16 << 10,  /* So many stay in the first cache while each tile reads them. */
    SUM_LANES = CF_IR_REDUCE_BYTES / 4,
    SPLIT_NANOSECONDS = 12000 /* A shorter block gains nothing from more threads. */
};

typedef struct {
    int64_t first, end;
} range;

/* What a thread's memory starts with. The rest is at the job's offsets. */
typedef struct {
    int64_t entry, first_row, rows;
    range keys;          /* Those that any row sees. */
    int64_t base, pitch; /* The key of the first column of scores, and their pitch in bytes. */
    range seen[MOST_ROWS];
} block;

typedef struct {
    const cf_library_call *call;
    const cf_attend_attrs *how;
    const cf_attend_kernels *kernels;
    int64_t entries, group, rows;       /* Key heads in all, and the heads and rows of each. */
    int64_t padded_depth, padded_width; /* Of keys and of values. */
    size_t panel_at, staged_at, loop_at, queries_at, sums_at, scores_at, thread_bytes;
    /* The rest is known only to a run. */
    char *memory;
    int64_t block_rows, blocks; /* Of an entry. */
    int parts;                  /* Of a block that threads share. */
    int threads;
    range halved; /* The blocks whose values wait for a second round. */
} job;

static int64_t round_up(int64_t x, int64_t step) { return cf_ceil_div(x, step) * step; }

/* With a line to spare, so that rows do not meet in the cache. */
static int64_t scores_pitch(int64_t keys) {
    return 4 * (round_up(keys, CF_ATTEND_WIDEST_PANEL) + CF_ATTEND_MOST_LANES);
}

static size_t reserve(job *j, int64_t bytes) {
    j->thread_bytes += cf_align((size_t)bytes);
    return j->thread_bytes - cf_align((size_t)bytes);
}

static job describe(const cf_library_call *call, const cf_context *context) {
    const cf_attend_attrs *how = (const void *)call->attrs.at;
    const int64_t *out = call->out.shape.at;
    job j = {.call = call, .how = how, .kernels = CF_ISA_PICK(context->isa, cf_attend)};
    j.entries = out[BATCH] * how->key_heads;
    j.group = out[HEADS] / how->key_heads;
    j.rows = j.group * out[LENGTH];
    j.padded_depth = round_up(how->depth, j.kernels->depth_step);
    j.padded_width = round_up(out[DEPTH], CF_ATTEND_MOST_LANES);
    const int64_t rows = cf_min64(j.rows, MOST_ROWS), pitch = scores_pitch(how->keys);
    reserve(&j, sizeof(block));
    j.panel_at = reserve(&j, 4 * j.padded_depth * j.kernels->panel_keys);
    j.staged_at = reserve(&j, 4 * j.padded_depth * j.kernels->panel_keys);
    j.loop_at = reserve(&j, (int64_t)call->exponentials->scratch_bytes);
    j.queries_at = reserve(&j, 4 * rows * how->depth);
    j.sums_at = reserve(&j, 4 * rows * j.padded_width);
    j.scores_at = reserve(&j, cf_min64(rows * pitch, cf_max64(FEWEST_ROWS * pitch, SCORES_BYTES)));
    return j;
}

static int64_t nanoseconds_for(const job *j, double rows, double keys) {
    /* Reading a key and its value costs about as much as four rows' arithmetic. */
    const double elements = (double)(j->how->depth + j->call->out.shape.at[DEPTH]);
    return (int64_t)fmin((rows + 4) * keys * elements / 32, 1e15);
}

static int most_threads(const job *j, const cf_context *context) {
    return cf_threads_for(
        context, nanoseconds_for(j, (double)j->rows, (double)j->how->keys * (double)j->entries));
}

size_t cf_attend_scratch(const cf_library_call *call, const cf_context *context) {
    const job j = describe(call, context);
    const int threads = most_threads(&j, context);
    return j.thread_bytes * (size_t)(threads > 1 && j.rows <= MOST_ROWS ? 2 * threads : threads);
}

cf_loop *cf_attend_loop(const cf_settings *settings) {
    static const cf_term terms[] = {
        {CF_TERM_LOAD, .dtype = CF_F32, .mode = CF_ACCESS_VECTOR, .arg = 0},
        {CF_TERM_LOAD, .dtype = CF_F32, .mode = CF_ACCESS_ROW, .arg = 1},
        {CF_TERM_OP, CF_OP_SUB, CF_F32, .in = {0, 1}},
        {CF_TERM_OP, CF_OP_EXP, CF_F32, .in = {2}},
        {CF_TERM_STORE, .dtype = CF_F32, .arg = 2, .in = {3}},
        {CF_TERM_REDUCE, CF_OP_ADD, CF_F32, .arg = 3, .in = {3}}};
    return cf_loop_get(terms, CF_COUNT(terms), settings->executor, settings->isa);
}

static const char *element(const job *j, int operand, int64_t batch, int64_t head, int64_t index) {
    const cf_attend_strides *at = &j->how->strides[operand];
    const cf_array *array = &j->call->in[operand];
    return (const char *)array->data +
           (at->offset + batch * at->batch + head * at->head + index * at->position) *
               cf_dtypes[array->dtype].size;
}

static const char *cached(const job *j, int operand, int64_t entry, int64_t key) {
    return element(j, operand, entry / j->how->key_heads, entry % j->how->key_heads, key);
}

static int64_t cache_pitch(const job *j, int operand) {
    return j->how->strides[operand].position * cf_dtypes[j->call->in[operand].dtype].size;
}

static range seen_by(const job *j, int64_t batch, int64_t query) {
    const range seen = {cf_word_get(element(j, STARTS, batch, 0, query), 0, false),
                        cf_word_get(element(j, ENDS, batch, 0, query), 0, false)};
    return seen.first < seen.end ? seen : (range){0, 0};
}

static range hull(range a, range b) {
    if (a.first == a.end || b.first == b.end) return a.first == a.end ? b : a;
    return (range){cf_min64(a.first, b.first), cf_max64(a.end, b.end)};
}

static range common(range a, range b) {
    return (range){cf_max64(a.first, b.first), cf_min64(a.end, b.end)};
}

static char *memory_of(const job *j, int64_t thread) {
    return j->memory + (size_t)thread * j->thread_bytes;
}

static float *score_at(const job *j, block *b, int64_t row, int64_t key) {
    return (float *)((char *)b + j->scores_at + row * b->pitch) + (key - b->base);
}

static char *sums_of(const job *j, block *b, int64_t row) {
    return (char *)b + j->sums_at + 4 * row * j->padded_width;
}

/* A query's heads are neighbours, so that the rows of a tile see nearly the same keys. */
static block *start_block(const job *j, int64_t task, char *memory) {
    block *b = (block *)memory;
    b->entry = task / j->blocks;
    b->first_row = task % j->blocks * j->block_rows;
    b->rows = cf_min64(j->block_rows, j->rows - b->first_row);
    b->keys = (range){0, 0};
    const int64_t batch = b->entry / j->how->key_heads, bytes = 4 * j->how->depth;
    const int64_t first_head = b->entry % j->how->key_heads * j->group;
    for (int64_t r = 0; r < b->rows; r++) {
        const int64_t query = (b->first_row + r) / j->group, head = (b->first_row + r) % j->group;
        b->seen[r] = seen_by(j, batch, query);
        b->keys = hull(b->keys, b->seen[r]);
        memcpy(memory + j->queries_at + r * bytes,
               element(j, QUERIES, batch, first_head + head, query), (size_t)bytes);
    }
    b->base = b->keys.first / CF_ATTEND_WIDEST_PANEL * CF_ATTEND_WIDEST_PANEL;
    b->pitch = scores_pitch(b->keys.end - b->base);
    memset(sums_of(j, b, 0), 0, (size_t)(4 * b->rows * j->padded_width));
    return b;
}

/* The rows of the tile that starts at `row`. The last two share theirs evenly. */
static int64_t tile_rows(const block *b, int64_t row) {
    const int64_t left = b->rows - row;
    return left <= TILE ? left : cf_min64(TILE, (left + 1) / 2);
}

/* A panel that is not whole goes by way of a copy, so that nothing outside the keys is read. */
static void make_panel(const job *j, const block *b, int64_t first, char *own) {
    const cf_dtype dtype = j->call->in[KEYS].dtype;
    const int64_t count = j->kernels->panel_keys, size = cf_dtypes[dtype].size;
    const range keys = common(b->keys, (range){first, first + count});
    const char *from = cached(j, KEYS, b->entry, first);
    int64_t pitch = cache_pitch(j, KEYS);
    if (keys.end - keys.first < count || j->padded_depth != j->how->depth) {
        char *staged = memset(own + j->staged_at, 0, (size_t)(count * j->padded_depth * size));
        for (int64_t i = keys.first - first; i < keys.end - first; i++)
            memcpy(staged + i * j->padded_depth * size, from + i * pitch,
                   (size_t)(j->how->depth * size));
        from = staged;
        pitch = j->padded_depth * size;
    }
    j->kernels->transpose(own + j->panel_at, from, pitch, j->padded_depth, dtype);
}

/* `keys` starts at a panel. `own` is the memory of the thread that does the work. */
static void take_scores(const job *j, block *b, range keys, char *own) {
    const int64_t count = j->kernels->panel_keys;
    const cf_dtype dtype = j->call->in[KEYS].dtype;
    cf_attend_tile tile = {.b = own + j->panel_at,
                           .sums_pitch = b->pitch,
                           .a_pitch = 4 * j->how->depth,
                           .b_pitch = count * cf_dtypes[dtype].size,
                           .cols = count,
                           .k = j->how->depth,
                           .dtype = dtype};
    for (int64_t key = keys.first; key < keys.end; key += count) {
        make_panel(j, b, key, own);
        /* A panel has as many bytes as its keys, so reading it paces the prefetch of later ones. */
        tile.ahead = (intptr_t)cached(j, KEYS, b->entry, key) + 2 * count * cache_pitch(j, KEYS) -
                     (intptr_t)tile.b;
        for (int64_t row = 0; row < b->rows; row += tile.rows) {
            tile.rows = tile_rows(b, row);
            bool seen = false;
            for (int64_t r = row; r < row + tile.rows && !seen; r++)
                seen = b->seen[r].first < key + count && key < b->seen[r].end;
            if (!seen) continue;
            tile.a = (char *)b + j->queries_at + row * tile.a_pitch;
            tile.sums = (char *)score_at(j, b, row, key);
            j->kernels->multiply(&tile);
            tile.ahead = 0;
        }
    }
}

/* Turns scores into e^(score - top), and sums them in a reduction's order (fusion/kernel.h). */
static float exponentiate(const job *j, block *b, int64_t row, range keys, float top, char *own) {
    const cf_code *code = j->call->exponentials;
    float parts[SUM_LANES] = {0}, part = 0;
    for (int64_t key = keys.first, end; key < keys.end; key = end) {
        end = cf_min64(round_up(key + 1, CF_ROW_CHUNK), keys.end);
        char *scores = (char *)score_at(j, b, row, key);
        const cf_loop_arg args[] = {
            {scores, 0}, {(char *)&top, 0}, {scores, 0}, {(char *)&part, 0}};
        code->run(code, &(cf_loop_call){args, 1, end - key, false, own + j->loop_at});
        if (end % CF_ROW_PART && end < keys.end) continue;
        if (keys.end <= CF_ROW_PART) return part;
        parts[key / CF_ROW_PART % SUM_LANES] += part;
        part = 0;
    }
    for (int half = SUM_LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            parts[i] += parts[i + half];
    return parts[0];
}

static void make_weights(const job *j, block *b, int64_t row, char *own) {
    const range seen = b->seen[row];
    if (seen.first == seen.end) return;
    float *scores = score_at(j, b, row, seen.first), scale;
    memcpy(&scale, &j->how->scale, sizeof scale);
    const float top = j->kernels->scale(scores, seen.end - seen.first, scale);
    /* Each term's accumulator follows from its key, so the sum starts where the first one's does.
     */
    const int64_t lead = seen.first % SUM_LANES;
    for (int64_t i = 1; i <= lead; i++)
        scores[-i] = -INFINITY;
    const float total = exponentiate(j, b, row, (range){seen.first - lead, seen.end}, top, own);
    j->kernels->scale(scores, seen.end - seen.first, 1 / (total < 1 ? 1 : total));
}

/* Adds to some columns of some rows what their weights make of the values of `keys`. */
static void add_values(const job *j, block *b, range rows, range cols, range keys, int64_t ahead) {
    if (keys.first >= keys.end) return;
    const cf_dtype dtype = j->call->in[VALUES].dtype;
    j->kernels->multiply(&(cf_attend_tile){.sums = sums_of(j, b, rows.first) + 4 * cols.first,
                                           .a = (char *)score_at(j, b, rows.first, keys.first),
                                           .b = cached(j, VALUES, b->entry, keys.first) +
                                                cols.first * cf_dtypes[dtype].size,
                                           .sums_pitch = 4 * j->padded_width,
                                           .a_pitch = b->pitch,
                                           .b_pitch = cache_pitch(j, VALUES),
                                           .rows = rows.end - rows.first,
                                           .cols = cols.end - cols.first,
                                           .k = keys.end - keys.first,
                                           .ahead = ahead * cache_pitch(j, VALUES),
                                           .dtype = dtype,
                                           .adds = true});
}

/* A weight of 0 would not hide an infinite value, so a tile takes only the keys that all its rows
 * see. Each row takes those before and after by itself. */
static void add_tile(const job *j, block *b, range rows, range cols, range keys) {
    range all = keys;
    for (int64_t r = rows.first; r < rows.end; r++)
        all = common(all, b->seen[r]);
    if (all.first >= all.end) all = (range){keys.end, keys.end};
    for (int64_t r = rows.first; r < rows.end && keys.first < all.first; r++)
        add_values(j, b, (range){r, r + 1}, cols,
                   common(b->seen[r], (range){keys.first, all.first}), 0);
    add_values(j, b, rows, cols, all, rows.first == 0 ? keys.end - keys.first : 0);
    for (int64_t r = rows.first; r < rows.end && all.end < keys.end; r++)
        add_values(j, b, (range){r, r + 1}, cols, common(b->seen[r], (range){all.end, keys.end}),
                   0);
}

static void apply_weights(const job *j, block *b, range cols) {
    const int64_t *shape = j->call->out.shape.at;
    const int64_t bytes = shape[DEPTH] * cf_dtypes[j->call->in[VALUES].dtype].size;
    const int64_t step = cf_max64(VALUES_BYTES / bytes, 16);
    for (int64_t key = b->keys.first; key < b->keys.end; key += step)
        for (int64_t row = 0; row < b->rows; row += tile_rows(b, row))
            add_tile(j, b, (range){row, row + tile_rows(b, row)}, cols,
                     (range){key, cf_min64(key + step, b->keys.end)});
    for (int64_t r = 0; r < b->rows; r++) {
        const int64_t query = (b->first_row + r) / j->group, head = (b->first_row + r) % j->group;
        const int64_t row = (b->entry * j->group + head) * shape[LENGTH] + query;
        memcpy((char *)j->call->out.data + 4 * (row * shape[DEPTH] + cols.first),
               sums_of(j, b, r) + 4 * cols.first, (size_t)(4 * (cols.end - cols.first)));
    }
}

static block *weigh_block(const job *j, int64_t task, char *memory) {
    block *b = start_block(j, task, memory);
    take_scores(j, b, (range){b->base, b->keys.end}, memory);
    for (int64_t row = 0; row < b->rows; row++)
        make_weights(j, b, row, memory);
    return b;
}

static void run_block(void *shared, int thread, int64_t task) {
    const job *j = shared;
    apply_weights(j, weigh_block(j, task, memory_of(j, thread)),
                  (range){0, j->call->out.shape.at[DEPTH]});
}

/* Where a few blocks are left over, twice as many are halved. A task of the first round reads the
 * keys of two, and one of the second the values of one. So every pass over memory is unbroken.
 * Their weights wait behind the threads' own memory. */

static void run_first_round(void *shared, int thread, int64_t task) {
    const job *j = shared;
    if (task < j->halved.first) {
        run_block(shared, thread, task);
        return;
    }
    for (int64_t i = 2 * (task - j->halved.first), end = i + 2; i < end; i++)
        weigh_block(j, j->halved.first + i, memory_of(j, j->threads + i));
}

static void run_second_round(void *shared, int thread, int64_t task) {
    (void)thread;
    const job *j = shared;
    apply_weights(j, (block *)memory_of(j, j->threads + task),
                  (range){0, j->call->out.shape.at[DEPTH]});
}

/* With fewer blocks than threads, block i lies in the memory of thread i, and all share each of its
 * three stages: by keys, by rows, and then by columns. */

static range part_of(const job *j, int64_t task, range whole, int64_t step) {
    const int64_t steps = cf_ceil_div(whole.end - whole.first, step), part = task % j->parts;
    return common(whole, (range){whole.first + steps * part / j->parts * step,
                                 whole.first + steps * (part + 1) / j->parts * step});
}

static void take_some_scores(void *shared, int thread, int64_t task) {
    const job *j = shared;
    block *b = (block *)memory_of(j, task / j->parts);
    take_scores(j, b, part_of(j, task, (range){b->base, b->keys.end}, j->kernels->panel_keys),
                memory_of(j, thread));
}

static void make_some_weights(void *shared, int thread, int64_t task) {
    const job *j = shared;
    block *b = (block *)memory_of(j, task / j->parts);
    for (range rows = part_of(j, task, (range){0, b->rows}, 1); rows.first < rows.end; rows.first++)
        make_weights(j, b, rows.first, memory_of(j, thread));
}

static void apply_some_weights(void *shared, int thread, int64_t task) {
    (void)thread;
    const job *j = shared;
    const range cols =
        part_of(j, task, (range){0, j->call->out.shape.at[DEPTH]}, CF_ATTEND_MOST_LANES);
    if (cols.first < cols.end) apply_weights(j, (block *)memory_of(j, task / j->parts), cols);
}

static void share_blocks(job *j, int64_t count) {
    const int threads = j->threads;
    j->parts = threads / (int)count;
    for (int64_t i = 0; i < count; i++)
        start_block(j, i, memory_of(j, i));
    cf_parallel(threads, count * j->parts, take_some_scores, j);
    cf_parallel(threads, count * j->parts, make_some_weights, j);
    cf_parallel(threads, count * j->parts, apply_some_weights, j);
}

cf_status cf_run_attend(const cf_library_call *call, const cf_context *context) {
    job j = describe(call, context);
    j.memory = context->scratch;
    const int64_t *shape = call->out.shape.at;
    range keys = {0, 0};
    double seen = 0;
    for (int64_t batch = 0; batch < shape[BATCH]; batch++) {
        for (int64_t query = 0; query < shape[LENGTH]; query++) {
            const range own = seen_by(&j, batch, query);
            keys = hull(keys, own);
            seen += (double)(own.end - own.first);
        }
    }
    seen /= (double)(shape[BATCH] * shape[LENGTH]);
    const int64_t nanoseconds = nanoseconds_for(&j, (double)j.rows, seen * (double)j.entries);
    const int threads = j.threads = cf_threads_for(context, nanoseconds);

    const int64_t first = keys.first / CF_ATTEND_WIDEST_PANEL * CF_ATTEND_WIDEST_PANEL;
    const int64_t fit = SCORES_BYTES / scores_pitch(keys.end - first) / TILE * TILE;
    j.blocks = cf_ceil_div(j.rows, cf_min64(cf_max64(fit, FEWEST_ROWS), MOST_ROWS));
    j.block_rows = cf_min64(round_up(cf_ceil_div(j.rows, j.blocks), TILE), j.rows);
    j.blocks = cf_ceil_div(j.rows, j.block_rows);

    const int64_t tasks = j.entries * j.blocks;
    int64_t odd = tasks % threads;
    if (2 * odd > threads || j.blocks > 1 || nanoseconds / tasks < SPLIT_NANOSECONDS) odd = 0;
    if (odd == tasks) {
        share_blocks(&j, tasks);
        return CF_OK;
    }
    j.halved = (range){tasks - 2 * odd, tasks};
    CF_TRY(cf_parallel_cancellable(threads, tasks - odd, nanoseconds, run_first_round, &j));
    if (odd) cf_parallel(threads, 2 * odd, run_second_round, &j);
    return CF_OK;
}
