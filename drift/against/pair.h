/* Two forms of a model, and what corresponds in their main graphs.
 *
 * A value of the model that stands for one of the reference is a *form* of it. A *layer* is what
 * the model does to get one form from earlier ones. A *trial* runs the reference with some layers
 * in the place of its own nodes, so a trial of one layer shows what that layer alone costs the
 * outputs. */
#ifndef CF_DRIFT_AGAINST_PAIR_H
#define CF_DRIFT_AGAINST_PAIR_H

#include "drift/against/report.h"
#include "onnx/recorder.h"

enum { CF_NO_NODE = -1 };

typedef struct {
    const cf_model *model;
    const cf_onnx_graph *graph;
    int slot_end;           /* Past the main graph's slots, by which the arrays here go. */
    int *producer;          /* A node's position, or CF_NO_NODE. */
    bool *varies;           /* It depends on the inputs. */
    cf_onnx_value **values; /* On the current sample. NULL for one that no output needs. */
} cf_side;

/* The slots of the scale and the zero point of a value that is quantised as a whole. */
typedef struct {
    int scale, zero; /* CF_NO_SLOT if there is none. */
    cf_dtype dtype;
} cf_grid;

typedef struct {
    int *at;
    int count;
} cf_indices;

typedef struct {
    int form, target;   /* The model's slot that it gives, and the reference's for that. */
    cf_indices nodes;   /* The model's, in order. */
    cf_indices entries; /* The forms that those read. */
    cf_indices owners;  /* The reference's nodes that must all stay in f32 for it to vanish. */
    cf_grid grid;       /* What its result is rounded to. */
    bool only_rounds;   /* It only narrows a value, and widens it again. */
    cf_dtype narrowest; /* Of what it reads and gives; f32 if nothing is narrower. */
    int turn;           /* When a trial takes it. */
} cf_layer;

typedef struct {
    cf_arena arena;
    cf_side model, reference;
    int *namesake;    /* By the model's slot: the reference's of that name, or CF_NO_SLOT. */
    int *stands_for;  /* The same for what it holds, whatever its name. */
    cf_grid *grids;   /* By the model's slot. */
    cf_layer *layers; /* In the order in which a trial takes them. */
    int layer_count;
    double *weights; /* By the reference's node: the share of the weights that it reads. */
} cf_pair;

static inline bool cf_is_tensor(const cf_onnx_value *value) {
    return value && value->kind == CF_VALUE_TENSOR && value->dtype != CF_STRING;
}

/* Narrower floats are quantised values, which mean nothing without a scale. */
static inline bool cf_is_real(cf_dtype dtype) {
    return dtype == CF_F32 || dtype == CF_F64 || dtype == CF_F16 || dtype == CF_BF16;
}

static inline bool cf_holds_reals(const cf_onnx_value *value) {
    return cf_is_tensor(value) && cf_is_real(value->dtype);
}

/* NULL for an input or an initializer. */
static inline const cf_onnx_node *cf_producer(const cf_side *side, int slot) {
    return side->producer[slot] == CF_NO_NODE ? NULL : &side->graph->nodes[side->producer[slot]];
}

/* Whether there is a node, and it is this op of any domain. */
static inline bool cf_is_op(const cf_onnx_node *node, const char *op) {
    const char *dot = node ? strrchr(node->op, '.') : NULL;
    return node && strcmp(dot ? dot + 1 : node->op, op) == 0;
}

/* Whether it takes quantised operands with their scales and zero points. */
static inline bool cf_reads_grids(const cf_onnx_node *node) {
    return cf_is_op(node, "DequantizeLinear") || cf_is_op(node, "QGemm") ||
           strstr(node->op, "QLinear");
}

static inline const char *cf_slot_name(const cf_side *side, int slot) {
    return side->graph->names[slot - side->graph->first_slot];
}

/* match.c */

/* Fills a zeroed pair as far as the graphs alone allow. The caller frees its arena. */
cf_status cf_pair_init(cf_pair *pair, const cf_model *model, const cf_model *reference);
/* Fills in stands_for and grids. Both sides must have their values. */
cf_status cf_match_values(cf_pair *pair);

/* layers.c */

/* Cuts the model into layers, once its values are matched. */
cf_status cf_find_layers(cf_pair *pair);

/* trial.c. Tensors go to the open scope, and values to `arena`. */

/* Records both sides on a sample, which has a tensor or NULL for each input of the model. */
cf_status cf_begin_sample(cf_pair *pair, cf_tensor *const *sample, cf_arena *arena);
/* Computes each of a side's values, so that no trial computes one again. */
cf_status cf_evaluate_side(const cf_side *side, cf_arena *arena);

cf_tensor *cf_side_tensor(const cf_side *side, const cf_onnx_value *value);
/* The real numbers that the model's tensor `x` means, if it lies on `grid` or on none. */
cf_tensor *cf_off_grid(const cf_pair *pair, cf_tensor *x, cf_grid grid);

typedef struct {
    const cf_pair *pair;
    cf_recorder model, reference;
    bool *changed; /* By the reference's slot. */
    int position;  /* The reference's nodes before this are up to date. */
} cf_trial;

/* Starts from the values of the current sample. */
cf_status cf_begin_trial(cf_trial *trial, const cf_pair *pair, cf_arena *arena);
/* Puts a layer's result, evaluated, in the reference's slot. Layers must come in their order. */
cf_status cf_apply_layer(cf_trial *trial, const cf_layer *layer);
/* Takes the reference to its end, and evaluates its outputs. */
cf_status cf_finish_trial(cf_trial *trial);

/* advise.c */

/* Fills in the pair's weights. The reference must have its values. */
cf_status cf_weigh_nodes(cf_pair *pair);
/* The layers that add any error: those that break, and then by how much of it goes for each weight
 * and node that is kept. */
cf_status cf_order_by_worth(cf_pair *pair, const cf_layer_row *rows, cf_indices *order);
/* Flags the reference's nodes that own the first `count` layers of `order`. */
void cf_mark_owners(const cf_pair *pair, cf_indices order, int count, bool *kept);
bool cf_layer_remains(const cf_layer *layer, const bool *kept);
/* Puts the kept nodes' names and their share of the weights in the report. */
cf_status cf_list_kept(const cf_pair *pair, const bool *kept, cf_arena *arena, cf_against *report);

#endif
