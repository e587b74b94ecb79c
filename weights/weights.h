/* What the readers of weight files fill in. docs/limits.md states each of the limits. */
#ifndef CF_WEIGHTS_WEIGHTS_H
#define CF_WEIGHTS_WEIGHTS_H

#include "castfuse/weights.h"
#include "core/arena.h"
#include "onnx/source.h"

enum {
    CF_WEIGHTS_MOST_ENTRIES = 1 << 18, /* Tensors, and keys. */
    CF_WEIGHTS_MOST_NAME_BYTES = 1 << 16,
    CF_WEIGHTS_MOST_HEADER_BYTES = 1 << 27,
    CF_WEIGHTS_MOST_JSON_BYTES = 1 << 24, /* Parsed, it may take 80 times as much. */
    CF_WEIGHTS_MOST_DEPTH = 16,           /* Of lists in lists. */
};

/* A dtype is a block of one value. */
typedef struct {
    const char *name;
    cf_dtype dtype;
    int length, bytes; /* Of a block. */
} cf_stored_type;

typedef struct {
    const char *name;
    cf_tensor *tensor; /* With a reference. NULL for a list of lists. */
    const char *type;
    cf_dims shape;
} cf_weights_entry;

typedef struct {
    cf_weights_entry *entries, **by_name;
    size_t count, capacity;
} cf_weights_table;

struct cf_weights {
    cf_weights_table tensors, metadata;
    cf_arena arena;
    /* While it is being read: */
    cf_device *device;
    cf_onnx_source *source;
};

cf_stored_type cf_stored_as(cf_dtype dtype);

/* Adds the tensor that starts at `offset` of the file, and gives its size in bytes. */
cf_status cf_weights_add_tensor(cf_weights *weights, cf_bytes name, cf_stored_type type,
                                cf_dims shape, uint64_t offset, uint64_t *bytes);

/* Borrows `value`, and gives the error that it carries. */
cf_status cf_weights_add_metadata(cf_weights *weights, cf_bytes key, cf_tensor *value);

/* Each reader has a test of a file's first bytes, and runs inside a scope. */
bool cf_is_gguf(cf_bytes file);
cf_status cf_read_gguf(cf_weights *weights);
bool cf_is_safetensors(cf_bytes file);
cf_status cf_read_safetensors(cf_weights *weights);

/* For "%.*s", with no more of a name than a message has room for. */
#define CF_SHOWN(name) ((name).size < 200 ? (int)(name).size : 200), (const char *)(name).at

#endif
