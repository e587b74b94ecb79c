/* Recording a loaded model through the public API, node by node. The importers that work on host
 * values, sequences or subgraphs need this header; the rest need only importer.h. */
#ifndef CF_ONNX_RECORDER_H
#define CF_ONNX_RECORDER_H

#include "core/error.h"
#include "onnx/limits.h"
#include "onnx/model.h"

#include <limits.h>

/* The variant of a row whose inputs may be sequences or absent optionals. */
enum { CF_TAKES_CONTAINERS = INT_MIN };

typedef enum {
    CF_RECORD_CONSTANTS, /* At load, to be shared by every later recording. */
    CF_RECORD_PLAN,      /* On placeholders, for a function that is called many times. */
    CF_RECORD_ONCE       /* For one run, evaluating wherever a value is needed. */
} cf_record_mode;

/* Stands in for each node's importer, which it may call any number of times. It sets the node's
 * outputs, or fails the node. */
typedef struct {
    void (*import)(void *context, cf_import *node);
    void *context;
} cf_interceptor;

/* A graph that is being recorded. */
typedef struct cf_onnx_frame {
    struct cf_onnx_frame *outer;
    const cf_onnx_graph *graph;
    const int *last_read;
    int position;
    int settled; /* What the nodes before this gave has been evaluated, or is dead. */
} cf_onnx_frame;

typedef struct {
    const cf_model *model;
    cf_record_mode mode;
    cf_arena *arena;
    const bool *wanted;                /* As in cf_run_options. */
    const int *takes_over;             /* Likewise. */
    const cf_interceptor *interceptor; /* May be NULL. */
    bool afresh;                       /* Record the constant nodes too. */
    bool exact;                        /* Give them no headroom. */
    bool stays_open;                   /* The caller will record on the outputs. */
    bool shapes_only;                  /* Nothing that it records will be run. */

    cf_onnx_value **slots;
    cf_onnx_frame *frame;
    const cf_import *labelled; /* The node whose label is in force. */
    int64_t unevaluated_iterations;
    bool in_loop_step; /* It is recording the body of a cf_scan. */
    /* The latest loops that could not be one. In a nest, trying each again would take ages. */
    const cf_onnx_node *refused_steps[CF_ONNX_MOST_DEPTH];
    size_t refusals;
    size_t item_bytes; /* See cf_count_item_bytes. */
    size_t visited_nodes;
    size_t recorded_nodes; /* Those that recorded any op. */
    size_t folded_casts;   /* Cast and CastLike nodes that were worked out on the host. */
    size_t evaluations;    /* Plans that ran on the way. */

    cf_status status;
    /* With CF_ERR_PLACEHOLDER: the inputs whose elements were needed. */
    cf_input_set blocked_by;
    /* Kept here because a failed importer carries on, and its ops overwrite the thread's error. */
    char *message;
} cf_recorder;

/* Whether a node that needs an evaluation or a large table is to be given up. */
static inline bool cf_avoids_work(const cf_recorder *recorder) {
    return recorder->mode == CF_RECORD_CONSTANTS || recorder->shapes_only;
}

struct cf_import {
    cf_recorder *recorder;
    const cf_onnx_node *node;
    cf_input_set sources; /* Of all its inputs. */
};

/* recorder.c */

/* Records, at load, the nodes that depend on initializers alone. Nobody can cancel a load, so a
 * node that needs an evaluation or a large table is left for the runs. */
cf_status cf_record_constants(cf_model *model);

/* Records the model in the open scope. The caller fills in the recorder's first group of fields.
 * `inputs` has an entry for each input, which may be NULL. The outputs are borrowed from the scope
 * or the model; NULL if not wanted, or an absent optional. */
cf_status cf_record_model(cf_recorder *recorder, cf_onnx_value *const *inputs, cf_tensor **outputs);

/* Records one node of the main graph again, after cf_record_model, on what the slots now hold. */
cf_status cf_record_again(cf_recorder *recorder, int position);

/* Records a subgraph whose inputs are in their slots. */
bool cf_record_subgraph(cf_import *node, const cf_onnx_graph *graph);

/* donation.c. The first checks a request's `takes_over`, and the second what was recorded for it.
 */

cf_status cf_check_donors(const cf_onnx_graph *graph, cf_tensor *const *inputs,
                          const int *takes_over);
cf_status cf_check_heirs(const cf_recorder *recorder, cf_onnx_value *const *inputs,
                         cf_tensor *const *outputs);

/* evaluate.c */

/* Evaluates `values` in one plan with every other value that is still to be read, so that what they
 * share is computed once. Leaves out what is symbolic. */
bool cf_settle(cf_import *node, cf_onnx_value *const *values, int count);

/* A numeric value's elements as words (see cf_onnx_value), evaluating it if need be. NULL on
 * failure. */
const int64_t *cf_value_words(cf_import *node, cf_onnx_value *value);

/* Fails the node so that the session records the model at each run from now on; or, at load, so
 * that the node is no constant. */
void cf_give_up_plan(cf_import *node, const char *reason);

/* importer.c. Those that make a value return NULL on failure, having failed the node. */

/* Fails the node with the thread's latest error unless `status` is CF_OK. */
bool cf_import_check(cf_import *node, cf_status status);

/* Fails the node if sequences would take too much memory to describe with `count` more items. The
 * device's limit counts only elements, and a few bytes of a model can ask for any number of items
 * that have none. */
bool cf_count_item_bytes(cf_import *node, size_t count, size_t bytes_each);

/* NULL if it is absent. */
static inline cf_onnx_value *cf_input_value(const cf_import *node, int index) {
    return index < node->node->input_count ? node->recorder->slots[node->node->reads[index]] : NULL;
}

const cf_onnx_attribute *cf_find_attr(const cf_import *node, const char *name);

cf_tensor *cf_value_tensor(cf_import *node, cf_onnx_value *value);
cf_onnx_value *cf_tensor_value(cf_import *node, cf_tensor *tensor);
/* Borrows the words, which must last as cf_scratch's memory does. NULL words give NULL. */
cf_onnx_value *cf_host_value(cf_import *node, cf_dtype dtype, cf_dims shape, const int64_t *words);
cf_onnx_value *cf_host_scalar(cf_import *node, cf_dtype dtype, int64_t word);
/* An optional with no value. */
cf_onnx_value *cf_nothing(cf_import *node);

void cf_set_value(cf_import *node, int index, cf_onnx_value *value);

/* Sets output 0, and returns NULL for the importer to return. */
static inline cf_tensor *cf_give(cf_import *node, cf_onnx_value *value) {
    cf_set_value(node, 0, value);
    return NULL;
}

#endif
