/* A plan: the steps that compute a graph's outputs, where every value lives, and why. Immutable. */
#ifndef CF_FUSION_PLAN_H
#define CF_FUSION_PLAN_H

#include "core/device.h"
#include "fusion/kernel.h"
#include "fusion/reason.h"
#include "graph/body.h"

typedef enum {
    CF_CAST_ELIMINATED,
    CF_CAST_FUSED,
    CF_CAST_STANDALONE /* A kernel that only converts, for another kernel to read. */
} cf_cast_fate;

/* What became of a recorded node. */
typedef struct {
    uint8_t cast;       /* For a cast, its cf_cast_fate. */
    uint8_t why;        /* If no step computes it, the cf_reason. */
    uint8_t decomposed; /* For a typed node, the cf_reason that says what it became. */
    uint8_t floats;     /* For a product with a dequantised operand, why it is not on integers. */
    bool widened;       /* Wide precision dropped its rounding. */
    int other;          /* The recorded node that the reason speaks of, or -1. */
    int planned;        /* The planned node that has its values, or -1. */
} cf_fate;

static inline void cf_note_fate(cf_fate *fates, int origin, cf_reason why, int other) {
    fates[origin].why = (uint8_t)why;
    fates[origin].other = other;
}

typedef enum { CF_IN_REGISTERS, CF_IN_SLOT, CF_IN_OUTPUT, CF_IN_WORKSPACE, CF_IN_PLAN } cf_storage;

/* Where a planned node's values are. */
typedef struct {
    uint8_t storage; /* cf_storage */
    uint8_t why;     /* If a step writes it to memory, the cf_reason. */
    int reader;      /* The planned node that the reason speaks of, or -1. */
    int64_t at;      /* The slot, the output's index, or the byte in the workspace. */
} cf_place;

/* What a matmul or a library kernel reads: a node in memory, or -1 for an empty operand. */
typedef struct {
    int node;
    int64_t offset;
    cf_walk batch, outer, inner; /* For a matmul's operand, unless it must be contiguous. */
} cf_source;

enum { CF_MAX_SOURCES = 5 };

/* A MATMUL or a library kernel, with its operands. */
typedef struct cf_call {
    int node;
    cf_source in[CF_MAX_SOURCES];
} cf_call;

/* A LOOP, with the plan of its body. */
typedef struct {
    const cf_body_head *head;
    cf_graph recorded; /* The body, with the carried outputs and the stacked ones that are read. */
    cf_text **labels;  /* By node of that. */
    struct cf_plan *body;
    cf_source *in; /* By operand of the LOOP. */
    int operand_count;
    const int64_t *operands; /* By slot of the body, as in cf_body. */
    int *results;            /* By output of the body: the planned LOOP_RESULT, or -1. */
    /* Two places for each carried value, in the LOOP node's memory, after the body's workspace. */
    int64_t *carried_at;
    int64_t nanoseconds; /* A rough guess at one iteration on one thread. */
} cf_loop_step;

static inline int64_t cf_loop_output_bytes(const cf_loop_step *loop, int output) {
    return cf_node_bytes(&loop->recorded.nodes[loop->recorded.outputs[output]]);
}

/* The most loops that run side by side. */
enum { CF_MOST_LOOP_PEERS = 4 };

typedef enum {
    CF_STEP_KERNEL,    /* `kernel`. */
    CF_STEP_MATMUL,    /* `call`, with `kernel` as its epilogue if there is one. */
    CF_STEP_ATTENTION, /* `first`, then `between`, then as a matmul. */
    CF_STEP_LIBRARY,   /* `call`. */
    CF_STEP_LOOP       /* `loop`. */
} cf_step_kind;

typedef struct {
    int *at;
    int count;
} cf_node_list;

/* One step is one kernel to the user. */
typedef struct {
    cf_step_kind kind;
    cf_kernel *kernel, *between;
    cf_kernel *prologue; /* Makes a matmul's right operand, a panel at a time; or NULL. */
    /* `between` turns the results of `first` into the left operand of `call`. A MATMUL step has
     * them too, if it is a chain. */
    cf_call *call, *first;
    cf_loop_step *loop;
    /* So many of the next steps are loops too, and share no memory that any of them writes. */
    int peers;
    int root; /* The planned node that it ends at. Its cf_place says why. */
    /* The planned nodes that it computes, in order. A view or a widening cast may be in several. */
    cf_node_list nodes;
    cf_node_list reads, writes; /* The planned nodes in memory that it touches. */
    int64_t bytes;              /* Read and written, each element once. */
    int64_t flops;              /* Of its matmuls. */
} cf_step;

typedef struct cf_plan {
    cf_arena arena;
    cf_settings settings;
    const cf_graph *recorded; /* Borrowed. */
    cf_fate *fates;           /* For each recorded node. */
    cf_graph graph;           /* As planned. */
    cf_place *places;         /* For each planned node. */
    cf_step *steps;
    int step_count;
    int loop_count;
    int64_t workspace_bytes;
    struct cf_plan *bodies, *next_body; /* It owns the plans of its loops, in a list. */
} cf_plan;

/* Whether a step does nothing but convert and move values. */
bool cf_step_only_converts(const cf_plan *plan, const cf_step *step);

/* `recorded` must outlive the plan. NULL for want of memory. */
cf_plan *cf_plan_new(const cf_graph *recorded, const cf_settings *settings);
void cf_plan_free(cf_plan *plan);

/* The memory that it takes itself. */
size_t cf_plan_bytes(const cf_plan *plan);

#endif
