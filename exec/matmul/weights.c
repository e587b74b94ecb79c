#include "exec/matmul/weights.h"

#include "core/error.h"
#include "exec/matmul/slab.h"

#include <stdlib.h>
#include <string.h>

/* A task packs about this much, and then lets go of the pages that it read. */
enum { BAND_BYTES = 1 << 20 };

/* Packing takes this many lines of a panel at a time. */
enum { LINES_AT_ONCE = 64 };

enum { MAX_KEY_AXES = 8 };

/* The kinds of a form that only marks a first use, and of the one that is a weight's tally. */
enum { USED_ONCE = -1, TALLY = -2 };

/* How many views of one weight may be packed, and how many times they may cover it. */
enum { MOST_VIEWS = 1024, MOST_COPIES = 4 };

/* All that a packed form depends on. Only the axes in use count as part of it. */
typedef struct {
    int64_t kind, offset, dtype, width, batch_rank, outer_rank;
    cf_axis axes[MAX_KEY_AXES];
} form_key;

/* Returns the key's size, or 0 if there are too many axes. Broadcast batch axes are left out, so
 * every batch size finds the same form. */
static size_t make_key(const cf_factor *factor, cf_form kind, form_key *key) {
    const cf_matrix *matrix = &factor->matrix;
    if (matrix->batch.rank + matrix->outer.rank + matrix->inner.rank > MAX_KEY_AXES) return 0;
    key->kind = kind;
    key->offset = (const char *)matrix->data - (const char *)matrix->weight->data;
    key->dtype = matrix->dtype;
    key->width = factor->width;
    key->outer_rank = matrix->outer.rank;
    int count = 0;
    for (int i = 0; i < matrix->batch.rank; i++)
        if (matrix->batch.axes[i].stride) key->axes[count++] = matrix->batch.axes[i];
    key->batch_rank = count;
    for (int i = 0; i < matrix->outer.rank; i++)
        key->axes[count++] = matrix->outer.axes[i];
    for (int i = 0; i < matrix->inner.rank; i++)
        key->axes[count++] = matrix->inner.axes[i];
    return offsetof(form_key, axes) + (size_t)count * sizeof(cf_axis);
}

typedef struct {
    cf_factor factor; /* With the distinct entries as its batch. */
    cf_form kind;
    char *packed;
    int64_t columns; /* The extent in whole panels. */
    int64_t column_bytes;
    /* A band is a range of whichever walk has the longer stride, and all of the other. */
    bool by_k;
    int64_t band_length, bands;
} packing;

/* The lowest and highest offsets in a range of a walk, or bounds on them. */
static void extend_range(cf_walk walk, int64_t start, int64_t count, int64_t range[2]) {
    for (int i = 0; i < walk.rank; i++) {
        int64_t stride = walk.axes[i].stride;
        int64_t first = walk.rank == 1 ? start : 0;
        int64_t last = walk.rank == 1 ? start + count - 1 : walk.axes[i].extent - 1;
        range[0] += cf_min64(first * stride, last * stride);
        range[1] += cf_max64(first * stride, last * stride);
    }
}

static void drop_pages(const cf_factor *factor, cf_patch patch) {
    int64_t range[2] = {0, 0}, size = cf_dtypes[factor->matrix.dtype].size;
    extend_range(factor->matrix.outer, patch.outer, patch.count, range);
    extend_range(factor->matrix.inner, patch.k, patch.depth, range);
    cf_buffer_drop_pages(factor->matrix.weight,
                         cf_factor_entry(factor, patch.entry) + range[0] * size,
                         (size_t)((range[1] - range[0] + 1) * size));
}

static void copy_lines(const cf_factor *factor, cf_patch patch, char *to) {
    const int size = cf_dtypes[factor->matrix.dtype].size;
    const int64_t stride = factor->width * size, used = patch.count * size;
    int64_t columns[CF_MAX_PANEL_BYTES / 4], lines[LINES_AT_ONCE];
    cf_walk_offsets(factor->matrix.outer, patch.outer, patch.count, size, columns);
    cf_walk_offsets(factor->matrix.inner, patch.k, patch.depth, size, lines);
    const char *base = cf_factor_entry(factor, patch.entry);
    for (int64_t i = 0; i < patch.depth; i++, to += stride) {
        if (cf_walk_is_dense(factor->matrix.outer))
            memcpy(to, base + lines[i] + columns[0], (size_t)used);
        else
            cf_gather_elements(to, base + lines[i], columns, patch.count, size);
        if (used < stride) memset(to + used, 0, (size_t)(stride - used));
    }
}

static void pack_lines(const packing *job, cf_patch patch) {
    const cf_factor *factor = &job->factor;
    char *to = job->packed + (patch.entry * job->columns + patch.outer) * job->column_bytes +
               patch.k * factor->width * cf_dtypes[factor->matrix.dtype].size;
    (job->kind == CF_FORM_QUADS ? cf_read_quads : copy_lines)(factor, patch, to);
}

static void sum_panel(void *shared, int thread, int64_t panel) {
    (void)thread;
    const packing *job = shared;
    int64_t lines = cf_quad_lines(job->factor.depth) - 1, line_bytes = 4 * job->factor.width;
    char *quads = job->packed + panel * job->factor.width * job->column_bytes;
    memset(quads + lines * line_bytes, 0, (size_t)line_bytes);
    CF_ISA_PICK(job->factor.isa, cf_bytes)->sum_columns(quads + lines * line_bytes, quads, lines);
}

static void pack_band(void *shared, int thread, int64_t task) {
    (void)thread;
    const packing *job = shared;
    const cf_factor *factor = &job->factor;
    cf_patch band = {task / job->bands, 0, factor->extent, 0, factor->depth};
    int64_t start = task % job->bands * job->band_length;
    *(job->by_k ? &band.k : &band.outer) = start;
    int64_t *length = job->by_k ? &band.depth : &band.count;
    *length = cf_min64(job->band_length, *length - start);
    for (int64_t j = 0; j < band.count; j += factor->width)
        for (int64_t k = 0; k < band.depth; k += LINES_AT_ONCE)
            pack_lines(job, (cf_patch){band.entry, band.outer + j,
                                       cf_min64(factor->width, band.count - j), band.k + k,
                                       cf_min64(LINES_AT_ONCE, band.depth - k)});
    drop_pages(factor, band);
}

static int64_t outermost_stride(cf_walk walk) { return walk.rank ? llabs(walk.axes[0].stride) : 0; }

static cf_buffer *pack(const cf_factor *factor, cf_form kind, cf_walk batch, int64_t entries,
                       const cf_context *context) {
    const int64_t size = cf_dtypes[factor->matrix.dtype].size;
    packing job = {
        .factor = *factor, .kind = kind, .columns = cf_round_up(factor->extent, factor->width)};
    job.factor.matrix.batch = batch;
    job.column_bytes =
        kind == CF_FORM_QUADS ? 4 * cf_quad_lines(factor->depth) : size * factor->depth;
    int64_t bytes = entries * job.columns * job.column_bytes;
    cf_buffer *form = cf_slab_buffer((size_t)bytes);
    if (!form) return NULL;
    job.packed = form->data;
    job.by_k = outermost_stride(factor->matrix.inner) > outermost_stride(factor->matrix.outer);
    int64_t line_bytes = (job.by_k ? factor->extent : factor->depth) * size;
    job.band_length =
        cf_round_up(cf_ceil_div(BAND_BYTES, line_bytes), job.by_k ? 8 : factor->width);
    job.bands = cf_ceil_div(job.by_k ? factor->depth : factor->extent, job.band_length);

    /* The first band of k touches every panel, so what the first use brought in has to go before
     * it; and the system maps the neighbours of each page that is read, so they go after. */
    const cf_buffer *weight = factor->matrix.weight;
    if (job.bands > 2) cf_buffer_drop_pages(weight, weight->data, weight->bytes);
    int threads = cf_threads_for(context, bytes);
    cf_parallel(threads, entries * job.bands, pack_band, &job);
    if (kind == CF_FORM_QUADS)
        cf_parallel(threads, entries * job.columns / factor->width, sum_panel, &job);
    cf_buffer_drop_pages(weight, weight->data, weight->bytes);
    return form;
}

/* How many such views make up the weight, or 0 if the view is not worth packing. Forms last as long
 * as their weight. A slice whose length follows the input's would leave one for every length, so
 * only equal parts are packed; and a thin matrix would be mostly padding. */
static int64_t parts_of_weight(const cf_factor *factor, int64_t entries) {
    int64_t size = cf_dtypes[factor->matrix.dtype].size, bytes;
    int64_t whole = (int64_t)factor->matrix.weight->bytes;
    if (__builtin_mul_overflow(entries * factor->extent, factor->depth * size, &bytes)) return 0;
    return 2 * factor->extent >= factor->width && whole % bytes == 0 ? whole / bytes : 0;
}

/* Equal parts may still start anywhere, as a window that slides over a table does. So a weight has
 * an allowance, of which each new view takes a share, and later ones are read where they lie. */
static cf_status take_share(cf_buffer *weight, int64_t parts, bool *granted) {
    const int64_t key = TALLY;
    cf_buffer *tally = cf_buffer_find_derived(weight, &key, sizeof key);
    if (!tally) {
        if (!(tally = cf_buffer_new(NULL, sizeof(atomic_int_least64_t)))) return CF_ERR_MEMORY;
        atomic_init((atomic_int_least64_t *)tally->data, 0);
        if (!(tally = cf_buffer_add_derived(weight, &key, sizeof key, tally))) return CF_ERR_MEMORY;
    }
    int64_t share = cf_ceil_div(MOST_VIEWS / MOST_COPIES, parts);
    *granted = atomic_fetch_add((atomic_int_least64_t *)tally->data, share) + share <= MOST_VIEWS;
    return CF_OK;
}

static cf_status mark_first_use(cf_buffer *weight, const form_key *key, size_t key_bytes,
                                int64_t parts) {
    bool granted;
    CF_TRY(take_share(weight, parts, &granted));
    if (!granted) return CF_OK;
    cf_buffer *mark = cf_buffer_new(NULL, 1);
    return mark && cf_buffer_add_derived(weight, key, key_bytes, mark) ? CF_OK : CF_ERR_MEMORY;
}

cf_status cf_use_packed_weights(cf_factor *factor, cf_form kind, const cf_context *context) {
    cf_buffer *weight = factor->matrix.weight;
    form_key key;
    size_t key_bytes = weight ? make_key(factor, kind, &key) : 0;
    if (!key_bytes) return CF_OK;
    cf_buffer *form = cf_buffer_find_derived(weight, &key, key_bytes);
    if (!form) {
        cf_walk batch = {(int)key.batch_rank, key.axes};
        int64_t entries = 1;
        for (int i = 0; i < batch.rank; i++)
            entries *= batch.axes[i].extent;
        int64_t parts = parts_of_weight(factor, entries);
        if (!parts) return CF_OK;

        key.kind = USED_ONCE;
        if (!cf_buffer_find_derived(weight, &key, key_bytes))
            return mark_first_use(weight, &key, key_bytes, parts);
        key.kind = kind;
        form = pack(factor, kind, batch, entries, context);
        if (form) form = cf_buffer_add_derived(weight, &key, key_bytes, form);
        if (!form) return cf_last_status();
    }
    factor->packed = form->data;
    factor->packed_dtype = factor->matrix.dtype;
    return CF_OK;
}
