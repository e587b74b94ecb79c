/* A kernel as x86 instructions on virtual registers, between selection and allocation.
 *
 * select.c turns the IR into the six straight-line blocks below, allocate.c gives their values
 * registers, and kernel.c wraps them in the loops over rows and columns. Everything lives in one
 * arena, which jumps out of the compiler when memory runs out. */
#ifndef CF_EXEC_X86_PROGRAM_H
#define CF_EXEC_X86_PROGRAM_H

#include "core/arena.h"
#include "exec/loop.h"

#include <Zydis/Zydis.h>

#define X86(name) ZYDIS_MNEMONIC_##name

typedef enum {
    BLOCK_ONCE,   /* Before the first row. */
    BLOCK_ROW,    /* Before each row. */
    BLOCK_MAIN,   /* Several steps, interleaved. A step is one vector of 32-bit lanes. */
    BLOCK_SINGLE, /* One step. */
    BLOCK_TAIL,   /* Less than one step. */
    BLOCK_FINISH, /* After each row. */
    BLOCK_COUNT
} x86_block_id;

enum { MAX_UNROLL = 4, MAX_VECTOR_BYTES = 64, NO_USE = INT32_MAX, NONE = -1 };

/* The start of a call's scratch memory. The homes of values follow the arguments. */
typedef struct {
    int64_t rows, cols;
    int64_t main_end, single_end; /* The columns at which those two loops stop. */
    int64_t tail;                 /* How many columns are left after them. */
    int64_t streaming;
    cf_loop_arg args[];
} x86_frame;

/* An index into the program's values, or 0 for none. */
typedef int32_t vreg;

typedef struct {
    bool opmask;   /* It lives in a k register. */
    bool variable; /* It is assigned more than once. */
    bool shared;   /* It outlives its block, so it has a pinned register or a home. */
    bool splat;    /* A constant that repeats `bits`. */
    uint8_t block;
    int8_t pinned, reg;
    int32_t producer; /* Its place in its block, or NONE. */
    int32_t home;     /* Its offset in the pool for a constant, and else in the frame; or NONE. */
    int32_t uses, next_use;
    int32_t weight;  /* How much a register of its own would save. */
    vreg complement; /* For a mask: one that is known to be its inverse. */
    vreg nan_or_sign;
    uint64_t bits;
    const uint8_t *constant;
} x86_value;

enum {
    OP_IMMEDIATE = 1 << 0,
    OP_COMMUTES = 1 << 1, /* The last two inputs may swap. */
    OP_NO_FOLD = 1 << 2,  /* The last input cannot be a memory operand. */
    OP_TIED = 1 << 3,     /* It overwrites in[0], which the encoding leaves out. */
    OP_ZEROING = 1 << 4,  /* Lanes outside the mask become zero. */
    OP_LANEWISE = 1 << 5, /* A mask of its result's lane width could be added. */
    OP_FMA = 1 << 6,      /* in[0] * in[1] + in[2]; the allocator picks the form. */
    OP_LOAD = 1 << 7,     /* The address is its last operand. */
    OP_STORE = 1 << 8,    /* The address is its first operand. */
    OP_PARTIAL = 1 << 9,  /* A load or store of the tail's elements, in pieces. */
    OP_FAULT = 1 << 10,   /* Moves a mask's bits into the kernel's result. */
    OP_UNMASKED = 1 << 11 /* Its EVEX form has no mask operand. */
};

enum { FRAME_ARG = -1 };

typedef struct {
    int16_t arg;   /* Or FRAME_ARG. */
    uint8_t scale; /* The bytes of an element; 0 if the column plays no part. */
    uint8_t bytes;
    int32_t offset;
} x86_address;

typedef struct {
    uint16_t mnemonic, flags;
    uint8_t immediate;
    uint8_t out_bytes, last_bytes; /* Of the result and the last input; 0 for a whole vector. */
    vreg out, in[3], mask;
    x86_address address;
    int32_t next_in[3], next_mask, next_out; /* Where each is next used in the block. */
} x86_op;

typedef struct {
    x86_op *ops;
    int count, capacity;
    int pressure; /* The most vectors of its own that are live at once. */
} x86_block;

typedef struct {
    cf_arena *arena;
    const cf_ir *ir;
    bool avx512;
    int vector_bytes;
    int unroll;
    x86_block blocks[BLOCK_COUNT];
    x86_block_id current;
    x86_value *values;
    int value_count, value_capacity;
    vreg *constants;
    int constant_count, constant_capacity;
    int pool_bytes, frame_bytes;
} x86_program;

/* Returns an array with room for one more item than `count`. */
void *cf_x86_grow(cf_arena *arena, void *items, int count, int *capacity, size_t item_size);

vreg cf_x86_value(x86_program *p, bool opmask);

/* A whole vector from the pool. */
vreg cf_x86_table(x86_program *p, const void *bytes);
vreg cf_x86_splat(x86_program *p, uint64_t bits, bool opmask);

/* Appends to the current block, and returns op.out. */
vreg cf_x86_append(x86_program *p, x86_op op);

/* The op that made a value, if it is in the current block. Valid until the next append. */
x86_op *cf_x86_producer(const x86_program *p, vreg value);

/* Turns loads of the current block into memory operands, before it is analysed. */
void cf_x86_fold_loads(x86_program *p);

/* Drops dead ops, and finds next uses, shared values and the pressure. Call it on a block after
 * all those that use its values. */
void cf_x86_analyse(x86_program *p, x86_block_id id);

/* Why the IR cannot be compiled, or NULL. */
const char *cf_x86_unsupported(const cf_ir *ir);

/* Fills and analyses the blocks. */
void cf_x86_select(x86_program *p);

static inline int register_count(const x86_program *p) { return p->avx512 ? 32 : 16; }
static inline int step_lanes(const x86_program *p) { return p->vector_bytes / 4; }
static inline int input_count(const x86_op *op) {
    return op->in[2] ? 3 : op->in[1] ? 2 : op->in[0] != 0;
}

#endif
