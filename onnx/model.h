/* A loaded model. Every value, in every subgraph, has a slot of its own and goes by that. Nothing
 * here changes after loading, so any number of threads may record it. */
#ifndef CF_ONNX_MODEL_H
#define CF_ONNX_MODEL_H

#include "onnx/files.h"
#include "onnx/importer.h"
#include "onnx/value.h"

/* The slot of an empty name. It never holds a value. */
enum { CF_NO_SLOT = 0 };

typedef struct cf_onnx_graph cf_onnx_graph;

struct cf_port {
    const char *name, *type;
    cf_dtype dtype;
    cf_dims shape;
    const char **symbols;
    bool has_dtype, has_shape, required, sequence, optional;
    int slot;
};

typedef struct {
    const char *name;
    char type; /* As in a cf_importer's list. */
    int count; /* Of a list; 1 for a single integer, float or string. */
    union {
        const int64_t *ints;
        const double *floats;
        const cf_string *strings; /* Each has a terminator too. */
        cf_onnx_value *tensor;
        cf_onnx_graph *graph;
    };
} cf_onnx_attribute;

typedef struct {
    const cf_importer *row;
    /* The slots of its inputs, then of whatever its subgraphs read from outside themselves. */
    int *reads;
    int *outputs;
    int input_count, read_count, output_count;
    bool constant; /* Recorded at load, since it depends on initializers alone. */
    bool has_graphs;
    bool newer; /* Its opset is later than any that castfuse knows. */
    int opset, attribute_count;
    cf_onnx_attribute *attributes;
    const char *label; /* Its name, or else its first output's. */
    const char *op;
} cf_onnx_node;

enum { CF_UNREAD = -1 };

struct cf_onnx_graph {
    cf_onnx_node *nodes; /* Each comes after those that it reads. */
    int node_count;
    cf_port *inputs, *outputs;
    int input_count, output_count;
    int first_slot, slot_count; /* The values that it defines itself. */
    /* For each of those, the position of the last node that is needed and reads it: node_count for
     * an output, or CF_UNREAD. */
    int *last_read;
    const char **names; /* Of those too, in the main graph. NULL in any other. */
};

typedef struct {
    const char *key, *value;
} cf_onnx_entry;

typedef struct {
    cf_arena arena;
    cf_device *device;
    cf_file_list files;
    cf_onnx_graph *graph;
    /* Initializers, and what is recorded from them alone; NULL in every other slot. */
    cf_onnx_value **constants;
    size_t slot_count, slot_room;
    cf_tensor **held; /* The references that keep the constants' tensors. */
    size_t held_count, held_room;
    cf_onnx_entry *info, *metadata;
    int info_count, metadata_count;
    /* What the next random op without a seed takes as one; NULL to ask the system. */
    _Atomic(uint64_t) *next_seed;
} cf_model;

/* Fills a zeroed model, which must be freed even if this fails. */
cf_status cf_model_load(cf_model *model, cf_device *device, cf_onnx_source *source,
                        const cf_open_options *options);
void cf_model_free(cf_model *model);

/* Keeps a tensor for as long as the model lives. */
cf_status cf_model_hold(cf_model *model, cf_tensor *tensor);

/* Fills in a graph's last_read for the outputs that are `wanted`, or for all if that is NULL. */
void cf_find_last_reads(const cf_onnx_graph *graph, const bool *wanted, int *last_read);

static inline bool cf_graph_defines(const cf_onnx_graph *graph, int slot) {
    return slot >= graph->first_slot && slot < graph->first_slot + graph->slot_count;
}

static inline bool cf_slot_is_read(const cf_onnx_graph *graph, const int *last_read, int slot) {
    return slot != CF_NO_SLOT && last_read[slot - graph->first_slot] != CF_UNREAD;
}

static inline bool cf_node_is_needed(const cf_onnx_graph *graph, const int *last_read,
                                     const cf_onnx_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (cf_slot_is_read(graph, last_read, node->outputs[i])) return true;
    return false;
}

#endif
