/* Opening a file of weights, and looking things up in it. */
#include "weights/weights.h"

#include "core/error.h"
#include "core/memory.h"
#include "graph/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Tables */

static cf_status add_entry(cf_weights *weights, cf_weights_table *table, cf_bytes name,
                           cf_weights_entry entry) {
    if (table->count == CF_WEIGHTS_MOST_ENTRIES)
        return cf_fail(CF_ERR_LIMIT, "it has over %d tensors or keys", CF_WEIGHTS_MOST_ENTRIES);
    if (name.size > CF_WEIGHTS_MOST_NAME_BYTES)
        return cf_fail(CF_ERR_LIMIT, "the name '%.*s...' has over %d bytes", CF_SHOWN(name),
                       CF_WEIGHTS_MOST_NAME_BYTES);
    if (memchr(name.at, 0, name.size))
        return cf_fail(CF_ERR_FORMAT, "the name '%.*s' goes on after a NUL", CF_SHOWN(name));
    CF_TRY(cf_reserve(&table->entries, &table->capacity, table->count + 1, sizeof entry));
    char *copy = cf_arena_alloc(&weights->arena, name.size + 1, 1);
    if (!copy) return CF_ERR_MEMORY;
    entry.name = memcpy(copy, name.at, name.size);
    cf_retain(entry.tensor);
    table->entries[table->count++] = entry;
    return CF_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp((*(cf_weights_entry *const *)a)->name, (*(cf_weights_entry *const *)b)->name);
}

static cf_status sort_names(cf_weights_table *table, const char *what) {
    if (!(table->by_name = cf_calloc(table->count + 1, sizeof(cf_weights_entry *))))
        return CF_ERR_MEMORY;
    for (size_t i = 0; i < table->count; i++)
        table->by_name[i] = &table->entries[i];
    qsort(table->by_name, table->count, sizeof(cf_weights_entry *), by_name);
    for (size_t i = 1; i < table->count; i++)
        if (by_name(&table->by_name[i - 1], &table->by_name[i]) == 0)
            return cf_fail(CF_ERR_FORMAT, "it has the %s '%.200s' twice", what,
                           table->by_name[i]->name);
    return CF_OK;
}

static const cf_weights_entry *find(const cf_weights_table *table, const char *name) {
    const cf_weights_entry *wanted = &(cf_weights_entry){.name = name};
    cf_weights_entry **found =
        bsearch(&wanted, table->by_name, table->count, sizeof(cf_weights_entry *), by_name);
    return found ? *found : NULL;
}

static void free_table(cf_weights_table *table) {
    for (size_t i = 0; i < table->count; i++)
        cf_release(table->entries[i].tensor);
    cf_free(table->entries);
    cf_free(table->by_name);
}

/* For the readers */

cf_stored_type cf_stored_as(cf_dtype dtype) {
    return (cf_stored_type){cf_dtype_name(dtype), dtype, 1, (int)cf_dtype_size(dtype)};
}

static cf_status lend(cf_weights *weights, cf_stored_type type, cf_dims shape, uint64_t offset,
                      cf_tensor **tensor) {
    int64_t stored[CF_MAX_RANK], size;
    cf_status status = cf_check_shape("its shape", type.dtype, shape, &size);
    if (status != CF_OK) return status == CF_ERR_SHAPE ? CF_ERR_FORMAT : status;
    memcpy(stored, shape.at, (size_t)shape.count * sizeof *stored);
    if (type.length > 1) {
        int64_t *row = shape.count ? &stored[shape.count - 1] : NULL;
        if (!row || *row % type.length)
            return cf_fail(CF_ERR_FORMAT, "its rows are not whole %s blocks of %d values",
                           type.name, type.length);
        *row = *row / type.length * type.bytes;
    }
    uint64_t bytes = (uint64_t)(size / type.length * type.bytes);
    cf_bytes file = weights->source->bytes;
    if (offset > file.size || bytes > file.size - offset)
        return cf_fail(CF_ERR_FORMAT,
                       "its %" PRIu64 " bytes at %" PRIu64 " pass the end of the file, at %zu. "
                       "Was the file cut short?",
                       bytes, offset, file.size);
    CF_TRY(cf_source_fetch(weights->source, offset, bytes));
    *tensor = cf_source_lend(weights->source, weights->device, type.dtype,
                             cf_dims_of(stored, shape.count), file.at + offset);
    return *tensor ? cf_tensor_status(*tensor) : CF_ERR_MEMORY;
}

cf_status cf_weights_add_tensor(cf_weights *weights, cf_bytes name, cf_stored_type type,
                                cf_dims shape, uint64_t offset, uint64_t *bytes) {
    cf_weights_entry entry = {.type = type.name};
    cf_status status = lend(weights, type, shape, offset, &entry.tensor);
    if (status != CF_OK)
        return cf_fail(status, "tensor '%.*s': %s", CF_SHOWN(name), cf_last_error());
    int64_t *extents = CF_NEW(&weights->arena, int64_t, shape.count + 1);
    if (!extents) return CF_ERR_MEMORY;
    memcpy(extents, shape.at, (size_t)shape.count * sizeof *extents);
    entry.shape = cf_dims_of(extents, shape.count);
    *bytes = cf_tensor_bytes(entry.tensor);
    CF_TRY(add_entry(weights, &weights->tensors, name, entry));
    cf_label(entry.tensor, weights->tensors.entries[weights->tensors.count - 1].name);
    return CF_OK;
}

cf_status cf_weights_add_metadata(cf_weights *weights, cf_bytes key, cf_tensor *value) {
    if (value) CF_TRY(cf_tensor_status(value));
    return add_entry(weights, &weights->metadata, key, (cf_weights_entry){.tensor = value});
}

/* Opening */

static cf_status read_content(cf_weights *weights) {
    cf_bytes file = weights->source->bytes;
    if (cf_is_gguf(file)) return cf_read_gguf(weights);
    if (cf_is_safetensors(file)) return cf_read_safetensors(weights);
    const char *guess = cf_guess_format(file);
    return cf_fail(CF_ERR_FORMAT, "it is neither a GGUF nor a safetensors file%s%s",
                   guess ? ", but seems to be " : "", guess ? guess : "");
}

/* Takes over `source`. */
static cf_status open_source(cf_device *device, cf_onnx_source *source, const char *title,
                             cf_weights **result) {
    cf_weights *weights = cf_calloc(1, sizeof *weights);
    cf_status status = CF_ERR_MEMORY;
    if (weights) {
        *weights = (cf_weights){.device = device, .source = source};
        cf_scope *scope = cf_scope_open();
        status = read_content(weights);
        cf_scope_close(scope);
    }
    if (status == CF_OK) status = sort_names(&weights->tensors, "tensor");
    if (status == CF_OK) status = sort_names(&weights->metadata, "key");
    cf_source_settle(source);
    if (status == CF_OK) {
        *result = weights;
        cf_source_release(source);
        return CF_OK;
    }
    char cause[CF_ERROR_BYTES]; /* The caller's `release` may call castfuse, and so replace it. */
    memcpy(cause, cf_last_error(), strlen(cf_last_error()) + 1);
    cf_weights_close(weights);
    cf_source_release(source);
    return cf_fail(status, "cannot read %.400s: %s", title, cause);
}

cf_status cf_weights_open(cf_device *device, const char *path, cf_weights **weights) {
    if (weights) *weights = NULL;
    if (!device || !path || !weights)
        return cf_fail(CF_ERR_ARGUMENT, "weights_open: an argument is NULL");
    cf_onnx_source *source;
    CF_TRY(cf_source_open(device, path, &source));
    return open_source(device, source, path, weights);
}

cf_status cf_weights_open_memory(cf_device *device, const void *bytes, size_t size,
                                 cf_release_fn release, void *context, cf_weights **weights) {
    if (weights) *weights = NULL;
    if (!device || !bytes || !weights) {
        if (release) release(context);
        return cf_fail(CF_ERR_ARGUMENT, "weights_open_memory: an argument is NULL");
    }
    cf_onnx_source *source;
    CF_TRY(cf_source_borrow((cf_bytes){bytes, size}, release, context, &source));
    return open_source(device, source, "the weights", weights);
}

void cf_weights_close(cf_weights *weights) {
    if (!weights) return;
    free_table(&weights->tensors);
    free_table(&weights->metadata);
    cf_arena_free(&weights->arena);
    cf_free(weights);
}

/* Looking up */

const char *cf_weights_name(const cf_weights *weights, size_t index) {
    return weights && index < weights->tensors.count ? weights->tensors.entries[index].name : NULL;
}

const char *cf_weights_key(const cf_weights *weights, size_t index) {
    return weights && index < weights->metadata.count ? weights->metadata.entries[index].name
                                                      : NULL;
}

static const cf_weights_entry *find_tensor(const cf_weights *weights, const char *name) {
    return weights && name ? find(&weights->tensors, name) : NULL;
}

const char *cf_weights_type(const cf_weights *weights, const char *name) {
    const cf_weights_entry *entry = find_tensor(weights, name);
    return entry ? entry->type : NULL;
}

cf_dims cf_weights_shape(const cf_weights *weights, const char *name) {
    const cf_weights_entry *entry = find_tensor(weights, name);
    return entry ? entry->shape : CF_NO_DIMS;
}

cf_tensor *cf_weights_tensor(const cf_weights *weights, const char *name) {
    if (!weights || !name) return cf_poison(CF_ERR_ARGUMENT, "weights_tensor: an argument is NULL");
    const cf_weights_entry *entry = find_tensor(weights, name);
    return entry ? cf_result(entry->tensor)
                 : cf_poison(CF_ERR_ARGUMENT, "the file has no tensor '%.200s'", name);
}

cf_tensor *cf_weights_metadata(const cf_weights *weights, const char *key) {
    if (!weights || !key)
        return cf_poison(CF_ERR_ARGUMENT, "weights_metadata: an argument is NULL");
    const cf_weights_entry *entry = find(&weights->metadata, key);
    if (!entry) return cf_poison(CF_ERR_ARGUMENT, "the file has no key '%.200s'", key);
    return entry->tensor ? cf_result(entry->tensor)
                         : cf_poison(CF_ERR_UNSUPPORTED, "'%.200s' is a list of lists", key);
}
