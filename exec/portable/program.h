/* The portable executor runs a loop one tile at a time, and each step of its program runs over the
 * whole tile, which stays in the L1 cache. Steps work in whole blocks of a few vectors. */
#ifndef CF_EXEC_PORTABLE_PROGRAM_H
#define CF_EXEC_PORTABLE_PROGRAM_H

#include "core/cpu.h"
#include "exec/loop.h"

enum { CF_MAX_COEFFICIENTS = 9, CF_IR_TYPE_COUNT = CF_IR_MASK + 1 };

/* Where a value's lanes are. A MASK is 32 bits a lane, all set or all clear. */
typedef struct {
    char *data;
    /* All ones for a tile, and 0 for one block that stands for all. For the result of a REDUCE, the
     * stride between rows. */
    intptr_t pace;
} cf_slot;

typedef struct {
    cf_slot *slots;
    int blocks;
    int rows, cols;  /* The lanes that count: `rows` runs of `cols`, end to end. */
    bool starts_row; /* A long row takes several tiles. */
    bool ends_row;
    bool fault;
} cf_lane_tile;

typedef struct cf_tile_step cf_tile_step;
typedef void (*cf_step_fn)(const cf_tile_step *step, cf_lane_tile *tile);

struct cf_tile_step {
    cf_step_fn run;
    int32_t out, in[3]; /* Slots. The result may lie over an operand of its own width. */
    int32_t count;      /* Of a shift by a constant, or of the coefficients. */
    float coefficients[CF_MAX_COEFFICIENTS]; /* Highest power first. */
};

/* A load's or store's way to its argument. Its slot points straight at the argument where it can,
 * and otherwise at its own place in the scratch memory, to or from which the elements are copied.
 */
typedef struct {
    int32_t slot;
    uint16_t arg;
    uint8_t size;
    bool written_last; /* By the last step, when no load is still to be read. */
} cf_tile_port;

/* The kinds of port. Those of loads are cf_access values. */
enum { CF_PORT_STORE = CF_ACCESS_SCALAR + 1, CF_PORT_REDUCE, CF_PORT_KINDS };

typedef struct {
    uint32_t offset; /* In the constants, or else in the scratch memory. */
    uint8_t access;
    bool constant;
} cf_slot_home;

typedef struct {
    cf_code code;
    int tile_lanes;
    cf_tile_step *steps[CF_ACCESS_SCALAR + 1];
    int step_counts[CF_ACCESS_SCALAR + 1];
    cf_tile_port *ports[CF_PORT_KINDS];
    int port_counts[CF_PORT_KINDS];
    cf_slot_home *homes; /* One for each slot. The slots themselves start the scratch memory. */
    int slot_count;
    char *constants;
} cf_tile_program;

/* A step that does two instructions, with the first one's result as operand `position` of the
 * second. Its operands are the first's two and then the second's other. */
typedef struct {
    uint8_t type, first, second, position;
    cf_step_fn run;
} cf_step_pair;

/* What each instruction set offers. A type is the first operand's, but for SELECT the result's. */
typedef struct {
    cf_step_fn plain[CF_IR_OP_COUNT][CF_IR_TYPE_COUNT];
    cf_step_fn convert[CF_IR_TYPE_COUNT][CF_IR_TYPE_COUNT];
    cf_step_fn round[CF_IR_TRUNC + 1][CF_IR_TYPE_COUNT];
    cf_step_fn load[CF_MEM_BITS64 + 1], store[CF_MEM_BITS64 + 1];
    cf_step_fn shift_by_constant[CF_IR_OP_COUNT]; /* Of I32. */
    cf_step_fn polynomial;
    const cf_step_pair *pairs; /* Ends with a zeroed one. */
} cf_step_table;

/* By the instruction's variant, and its type. */
typedef struct {
    cf_step_fn run[CF_OP_COUNT][CF_IR_TYPE_COUNT];
} cf_call_table;

typedef struct {
    cf_step_fn run[CF_IR_OP_COUNT][CF_IR_TYPE_COUNT];
} cf_reduce_table;

typedef struct {
    int block_lanes;
    bool (*run)(const cf_code *code, const cf_loop_call *call);
} cf_tile_driver;

CF_ISA_DECLARE(const cf_step_table, cf_portable_steps);
CF_ISA_DECLARE(const cf_call_table, cf_portable_calls);
CF_ISA_DECLARE(const cf_reduce_table, cf_portable_reductions);
CF_ISA_DECLARE(const cf_tile_driver, cf_portable_driver);

#endif
