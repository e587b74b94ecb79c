/* A map from names to pointers, in an arena whose failures escape. A zeroed one is empty. */
#ifndef CF_ONNX_NAMES_H
#define CF_ONNX_NAMES_H

#include "onnx/wire.h"

typedef struct {
    struct cf_name_entry *entries;
    size_t count, capacity;
} cf_names;

void *cf_names_find(const cf_names *names, cf_bytes name);

/* The name must be new, and must outlast the map. `value` is not NULL. */
void cf_names_add(cf_names *names, cf_arena *arena, cf_bytes name, void *value);

#endif
