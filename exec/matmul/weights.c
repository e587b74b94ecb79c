#include "exec/matmul/weights.h"

#include "core/error.h"
#include "core/lock.h"
#include "core/memory.h"
#include "core/residence.h"
#include "exec/matmul/packing.h"
#include "exec/matmul/slab.h"

#include <string.h>

/* A weight that kernels read whole too could not be evicted. Past this size it is
 * read from memory rather than from a cache, and a second copy would gain little. */
enum { LARGEST_KEPT_TWICE = 4 << 20 };

/* The most views, such as the gates of a recurrent cell, that together may replace a weight. */
enum { MOST_REPLACING_PARTS = 16 };

/* Up to this size, padding does not count against packing a matrix. */
enum { LARGEST_THIN = 2 << 10 };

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
static size_t make_key(const cf_matmul_operand *operand, cf_form kind, form_key *key) {
    const cf_matrix *matrix = &operand->matrix;
    if (matrix->batch.rank + matrix->outer.rank + matrix->inner.rank > MAX_KEY_AXES) return 0;
    key->kind = kind;
    key->offset = (const char *)matrix->data - (const char *)matrix->weight->data;
    key->dtype = matrix->dtype;
    key->width = operand->width;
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

/* A view of a weight in one form. It is also the recipe for that weight, if it is one of `parts`
 * such views that lie `step` bytes apart and make up the whole. */
typedef struct {
    cf_restorer restorer;
    cf_matmul_operand operand; /* Its walks are set by operand_of. */
    form_key key;
    size_t key_bytes;
    int64_t parts, step;
} view;

/* The operand with only its distinct entries, whose walks point into the key. */
static cf_matmul_operand operand_of(const view *v) {
    cf_matmul_operand operand = v->operand;
    operand.matrix.batch = (cf_walk){(int)v->key.batch_rank, v->key.axes};
    operand.matrix.outer.axes = v->key.axes + v->key.batch_rank;
    operand.matrix.inner.axes = operand.matrix.outer.axes + v->key.outer_rank;
    return operand;
}

static cf_buffer *find_form(const view *v, int64_t offset) {
    form_key key = v->key;
    key.offset = offset;
    return cf_buffer_find_derived(v->operand.matrix.weight, &key, v->key_bytes);
}

/* Most checkpoints are trained in bf16 and exported as f32. Packed as what they were, they give the
 * same bits, and a product of few rows has half as much to fetch. */
static bool can_be_halved(const view *v) {
    enum { WORDS_AT_ONCE = 1024 };
    const cf_buffer *weight = v->operand.matrix.weight;
    if (!v->operand.may_halve || v->parts != 1) return false;
    uint32_t bits = 0, word;
    for (size_t at = 0, words = weight->bytes / 4; at < words && !(bits & 0xffff);)
        for (size_t end = at + WORDS_AT_ONCE < words ? at + WORDS_AT_ONCE : words; at < end; at++) {
            memcpy(&word, (const char *)weight->data + 4 * at, 4);
            bits |= word;
        }
    return !(bits & 0xffff);
}

/* The operand, as one of the view's forms holds it. A halved form is known by its size. */
static cf_matmul_operand operand_in(const view *v, const cf_buffer *form) {
    cf_matmul_operand operand = operand_of(v);
    operand.packed_dtype = operand.matrix.dtype;
    if ((int64_t)form->bytes < cf_packed_bytes(&operand, (cf_form)v->key.kind))
        operand.packed_dtype = CF_BF16;
    return operand;
}

/* How many such views make up the weight, or 0 if the view is not worth packing. Forms last as long
 * as their weight. A slice whose length follows the input's would leave one for every length, so
 * only equal parts are packed; and a thin matrix would be mostly padding. */
static int64_t parts_of_weight(const cf_matmul_operand *operand) {
    int64_t entries = cf_batch_entries(operand);
    int64_t size = cf_dtypes[operand->matrix.dtype].size, bytes;
    int64_t whole = (int64_t)operand->matrix.weight->bytes;
    if (__builtin_mul_overflow(entries * operand->extent, operand->depth * size, &bytes)) return 0;
    bool thin = 2 * operand->extent < operand->width && bytes > LARGEST_THIN;
    return !thin && whole % bytes == 0 ? whole / bytes : 0;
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

/* Notes a use of the view, and says whether there has been one before. */
static cf_status note_use(const view *v, bool *repeated) {
    cf_buffer *weight = v->operand.matrix.weight;
    form_key key = v->key;
    key.kind = USED_ONCE;
    *repeated = cf_buffer_find_derived(weight, &key, v->key_bytes) != NULL;
    bool granted = false;
    if (!*repeated) CF_TRY(take_share(weight, v->parts, &granted));
    if (!granted) return CF_OK;
    *repeated = v->key.kind >= CF_FORM_BLOCKS;
    cf_buffer *mark = cf_buffer_new(NULL, 1);
    return mark && cf_buffer_add_derived(weight, &key, v->key_bytes, mark) ? CF_OK : CF_ERR_MEMORY;
}

/* Replacing the weight */

static int64_t extent_with_stride(const view *v, int64_t stride) {
    size_t count = (v->key_bytes - offsetof(form_key, axes)) / sizeof(cf_axis);
    for (size_t i = 0; i < count; i++)
        if (v->key.axes[i].stride == stride && v->key.axes[i].extent > 1)
            return v->key.axes[i].extent;
    return 0;
}

/* Sets the step, if the view's axes and one more over its parts reach each element just once. */
static bool tiles_the_weight(view *v) {
    const int64_t size = cf_dtypes[v->operand.matrix.dtype].size;
    const int64_t elements = (int64_t)v->operand.matrix.weight->bytes / size;
    v->step = 0;
    for (int64_t reached = 1; reached < elements;) {
        int64_t extent = extent_with_stride(v, reached);
        if (!extent && (v->step || v->parts == 1)) return false;
        if (!extent) v->step = reached * size;
        reached *= extent ? extent : v->parts;
    }
    return v->parts == 1 || v->step;
}

static void restore(const cf_restorer *recipe, cf_buffer *weight) {
    const view *v = (const view *)recipe;
    for (int64_t part = 0; part < v->parts; part++) {
        const cf_buffer *form = find_form(v, part * v->step);
        cf_matmul_operand operand = operand_in(v, form);
        operand.matrix.data = (const char *)weight->data + part * v->step;
        cf_unpack(&operand, (cf_form)v->key.kind, form->data);
    }
}

/* A range within one row of a weight whose rows are the product's columns, as a tied embedding's.
 */
static bool read_row(const cf_restorer *recipe, size_t offset, size_t bytes, void *to) {
    const view *v = (const view *)recipe;
    const cf_buffer *form = find_form(v, 0);
    const cf_matmul_operand operand = operand_in(v, form);
    const cf_matrix *matrix = &operand.matrix;
    const int64_t size = cf_dtypes[matrix->dtype].size, first = (int64_t)offset / size;
    const cf_patch part = {0, first / operand.depth, 1, first % operand.depth,
                           (int64_t)bytes / size};
    if (v->parts != 1 || matrix->batch.rank || matrix->outer.rank != 1 ||
        !cf_walk_is_dense(matrix->inner) || part.k + part.depth > operand.depth)
        return false;
    cf_unpack_column(&operand, (cf_form)v->key.kind, form->data, part, to);
    return true;
}

/* Whether the view and its siblings hold the whole weight, and nothing is reading that. */
static bool can_replace(view *v) {
    if (!cf_buffer_can_be_evicted(v->operand.matrix.weight) || v->parts > MOST_REPLACING_PARTS ||
        !tiles_the_weight(v))
        return false;
    for (int64_t part = 0; v->parts > 1 && part < v->parts; part++)
        if (!find_form(v, part * v->step)) return false;
    return true;
}

static cf_status evict(const view *v) {
    view *recipe = cf_malloc(sizeof *recipe);
    if (!recipe) return CF_ERR_MEMORY;
    *recipe = *v;
    recipe->restorer = (cf_restorer){restore, read_row};
    cf_buffer_evict(v->operand.matrix.weight, &recipe->restorer);
    return CF_OK;
}

/* The form is not in place yet, so other threads that look for it wait for the lock. Nothing can
 * fail once pages have gone. */
static cf_status pack(view *v, const cf_context *context) {
    cf_matmul_operand operand = operand_of(v);
    cf_buffer *weight = operand.matrix.weight;
    cf_buffer_restore(weight);
    operand.packed_dtype = can_be_halved(v) ? CF_BF16 : operand.matrix.dtype;
    cf_buffer *form = cf_slab_buffer((size_t)cf_packed_bytes(&operand, (cf_form)v->key.kind));
    cf_derived *entry = form ? cf_derived_new(&v->key, v->key_bytes, form) : NULL;
    if (!entry) return CF_ERR_MEMORY;
    if (v->parts == 1 && can_replace(v) && evict(v) != CF_OK) {
        cf_derived_free(entry);
        return CF_ERR_MEMORY;
    }
    cf_pack(&operand, (cf_form)v->key.kind, form->data, context);
    cf_buffer_attach(weight, entry);
    return CF_OK;
}

/* Another thread may have been reading the weight when it was packed, so any use may evict it. */
static cf_status pack_and_replace(view *v, const cf_context *context) {
    if (!find_form(v, v->key.offset)) CF_TRY(pack(v, context));
    if (!can_replace(v)) return CF_OK;
    CF_TRY(evict(v));
    const cf_buffer *weight = v->operand.matrix.weight;
    cf_buffer_drop_pages(weight, weight->data, weight->bytes);
    return CF_OK;
}

static cf_status bring_up_to_date(view *v, bool packed, const cf_context *context) {
    cf_matmul_operand operand = operand_of(v);
    const cf_buffer *weight = operand.matrix.weight;
    if (!(v->parts = parts_of_weight(&operand))) return CF_OK;
    bool due = packed && can_replace(v);
    if (!packed && !(weight->bytes > LARGEST_KEPT_TWICE && cf_buffer_is_pinned_by_a_run(weight)))
        CF_TRY(note_use(v, &due));
    if (!due) return CF_OK;
    cf_lock(CF_LOCK_PACKING);
    cf_status status = pack_and_replace(v, context);
    cf_unlock(CF_LOCK_PACKING);
    return status;
}

cf_status cf_use_packed_weights(cf_matmul_operand *operand, cf_form kind,
                                const cf_context *context) {
    cf_buffer *weight = operand->matrix.weight;
    view v;
    if (!weight || !(v.key_bytes = make_key(operand, kind, &v.key))) return CF_OK;
    cf_buffer *form = cf_buffer_find_derived(weight, &v.key, v.key_bytes);
    v.operand = *operand;
    if (!form || cf_buffer_can_be_evicted(weight)) {
        CF_TRY(bring_up_to_date(&v, form != NULL, context));
        if (!(form = find_form(&v, v.key.offset))) return CF_OK;
    }
    operand->packed = form->data;
    operand->packed_dtype = operand_in(&v, form).packed_dtype;
    return CF_OK;
}
