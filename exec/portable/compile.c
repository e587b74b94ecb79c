/* Turns IR into a program: picks a step for each instruction, merging some, and then a slot for
 * each value. */
#include "exec/portable/program.h"

#include "core/arena.h"
#include "core/memory.h"

#include <string.h>

enum { TILE_BUDGET_BYTES = 28 * 1024, MOST_TILE_LANES = 1024, LEAST_TILE_LANES = 128, NONE = -1 };

/* What is known about one instruction. */
typedef struct {
    /* Its `in` are instructions until slots are given out. No `run` means no step. */
    cf_tile_step step;
    int operands;
    int source; /* The instruction that has its bits: itself, but for a BITCAST. */
    int uses;   /* By instructions at first, and then by the steps that are still to come. */
    int slot;
} node;

/* What is known about one slot. */
typedef struct {
    int lane_bytes;
    bool reusable;
    int next_free;
} room;

typedef struct {
    const cf_ir *ir;
    cf_isa isa;
    cf_tile_program *program;
    node *nodes;
    room *rooms;
    int first_free[2]; /* Tiles of 32-bit lanes, and of 64-bit ones. */
} compiler;

static int lane_bytes(cf_ir_type type) { return type == CF_IR_I64 || type == CF_IR_F64 ? 8 : 4; }

static const cf_inst *inst_at(const compiler *c, int index) { return &c->ir->insts[index]; }

static cf_step_fn plain_step(const compiler *c, const cf_inst *inst) {
    const cf_step_table *table = CF_ISA_PICK(c->isa, cf_portable_steps);
    cf_ir_type from = inst_at(c, inst->in[0])->type;
    switch (inst->op) {
    case CF_IR_LOAD: return table->load[inst->variant];
    case CF_IR_STORE: return table->store[inst->variant];
    case CF_IR_REDUCE: return CF_ISA_PICK(c->isa, cf_portable_reductions)->run[inst->variant][from];
    case CF_IR_CALL1:
    case CF_IR_CALL2: return CF_ISA_PICK(c->isa, cf_portable_calls)->run[inst->variant][from];
    case CF_IR_ROUND: return table->round[inst->variant][from];
    case CF_IR_CONVERT: return table->convert[from][inst->type];
    case CF_IR_SELECT: return table->plain[inst->op][inst->type];
    default: return table->plain[inst->op][from];
    }
}

static float constant_f32(const cf_inst *inst) {
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)inst->imm}, sizeof value);
    return value;
}

/* Whether the step of `inner` can become part of the step of `outer`, which reads it. */
static bool can_merge(const compiler *c, int inner, int outer) {
    return c->nodes[inner].uses == 1 && inst_at(c, inner)->access == inst_at(c, outer)->access;
}

static bool take_constant_shift(compiler *c, int index) {
    const cf_inst *inst = inst_at(c, index), *count = inst_at(c, inst->in[1]);
    cf_step_fn run = CF_ISA_PICK(c->isa, cf_portable_steps)->shift_by_constant[inst->op];
    if (!run || inst->type != CF_IR_I32 || count->op != CF_IR_CONST || count->imm >= 32)
        return false;
    node *self = &c->nodes[index];
    self->step.run = run;
    self->step.count = (int32_t)count->imm;
    self->operands = 1;
    return true;
}

/* An FMA with a constant addend starts a polynomial, or adds a term to the one before it. */
static bool take_polynomial(compiler *c, int index) {
    const cf_inst *inst = inst_at(c, index);
    if (inst->op != CF_IR_FMA || inst->type != CF_IR_F32) return false;
    node *self = &c->nodes[index];
    int sum = self->step.in[0], x = self->step.in[1], addend = self->step.in[2];
    if (inst_at(c, addend)->op != CF_IR_CONST) return false;
    cf_tile_step step = {.run = CF_ISA_PICK(c->isa, cf_portable_steps)->polynomial, .count = 1};
    cf_tile_step *before = &c->nodes[sum].step;
    if (inst_at(c, sum)->op == CF_IR_CONST) {
        step.in[0] = x;
        step.coefficients[0] = constant_f32(inst_at(c, sum));
    } else if (before->run == step.run && before->in[0] == x &&
               before->count < CF_MAX_COEFFICIENTS && can_merge(c, sum, index)) {
        step = *before;
        before->run = NULL;
    } else {
        return false;
    }
    step.coefficients[step.count++] = constant_f32(inst_at(c, addend));
    self->step = step;
    self->operands = 1;
    return true;
}

static bool take_pair_at(compiler *c, int index, int position) {
    const cf_inst *inst = inst_at(c, index);
    node *self = &c->nodes[index];
    int first = self->step.in[position], other = self->step.in[!position];
    node *inner = &c->nodes[first];
    if (inner->operands != 2 || inst_at(c, first)->type != inst->type ||
        !can_merge(c, first, index))
        return false;
    bool commutes = inst->op == CF_IR_ADD || inst->op == CF_IR_MUL || inst->op == CF_IR_OR;
    for (const cf_step_pair *pair = CF_ISA_PICK(c->isa, cf_portable_steps)->pairs; pair->run;
         pair++) {
        if (pair->second != inst->op || pair->first != inst_at(c, first)->op ||
            pair->type != inst->type || (pair->position != position && !commutes))
            continue;
        self->step =
            (cf_tile_step){.run = pair->run, .in = {inner->step.in[0], inner->step.in[1], other}};
        self->operands = 3;
        inner->step.run = NULL;
        return true;
    }
    return false;
}

static void choose_steps(compiler *c) {
    for (int i = 0; i < c->ir->count; i++) {
        const cf_inst *inst = inst_at(c, i);
        node *self = &c->nodes[i];
        self->slot = NONE;
        self->source = inst->op == CF_IR_BITCAST ? c->nodes[inst->in[0]].source : i;
        if (self->source != i) continue;
        self->step.run = plain_step(c, inst);
        self->operands = cf_ir_ops[inst->op].operands;
        for (int k = 0; k < self->operands; k++) {
            self->step.in[k] = c->nodes[inst->in[k]].source;
            c->nodes[self->step.in[k]].uses++;
        }
    }
    for (int i = 0; i < c->ir->count; i++) {
        if (take_constant_shift(c, i) || take_polynomial(c, i)) continue;
        if (c->nodes[i].operands == 2 && !take_pair_at(c, i, 0)) take_pair_at(c, i, 1);
    }
}

static void count_uses_by_steps(compiler *c) {
    for (int i = 0; i < c->ir->count; i++) {
        node *self = &c->nodes[i];
        self->uses = 0;
        for (int k = 0; self->step.run && k < self->operands; k++)
            c->nodes[self->step.in[k]].uses++;
    }
}

static int new_slot(compiler *c, cf_access access, int bytes) {
    int slot = c->program->slot_count++;
    c->program->homes[slot] = (cf_slot_home){.access = access};
    c->rooms[slot] = (room){.lane_bytes = bytes};
    return slot;
}

/* Takes the tile that was freed last, which is the likeliest to be in the cache. */
static int take_slot(compiler *c, const cf_inst *inst) {
    int bytes = lane_bytes(inst->type), *first_free = &c->first_free[bytes / 8], slot = *first_free;
    if (inst->access != CF_ACCESS_VECTOR || slot == NONE) {
        slot = new_slot(c, inst->access, bytes);
        c->rooms[slot].reusable = inst->access == CF_ACCESS_VECTOR;
    } else {
        *first_free = c->rooms[slot].next_free;
    }
    return slot;
}

static int use_slot(compiler *c, node *operand) {
    room *place = &c->rooms[operand->slot];
    if (--operand->uses == 0 && place->reusable) {
        place->next_free = c->first_free[place->lane_bytes / 8];
        c->first_free[place->lane_bytes / 8] = operand->slot;
    }
    return operand->slot;
}

static int port_kind(const cf_inst *inst) {
    if (inst->op == CF_IR_LOAD) return inst->access;
    return inst->op == CF_IR_STORE    ? CF_PORT_STORE
           : inst->op == CF_IR_REDUCE ? CF_PORT_REDUCE
                                      : NONE;
}

static void add_port(compiler *c, int index) {
    const cf_inst *inst = inst_at(c, index);
    node *self = &c->nodes[index];
    int kind = port_kind(inst);
    int size = kind == CF_PORT_REDUCE ? lane_bytes(inst->type) : cf_element_bytes(inst->variant);
    int slot = new_slot(c, kind == CF_PORT_REDUCE ? CF_ACCESS_SCALAR : inst->access, size);
    c->program->ports[kind][c->program->port_counts[kind]++] =
        (cf_tile_port){.slot = slot, .arg = inst->arg, .size = size};
    if (inst->op == CF_IR_LOAD && self->step.run) {
        self->step.in[0] = slot;
        return;
    }
    self->slot = slot;
    if (kind == CF_PORT_REDUCE) self->step.in[1] = new_slot(c, CF_ACCESS_SCALAR, size);
    if (kind != CF_PORT_STORE || size < 4) return;
    /* The step that makes the value can write it where it belongs. */
    node *value = &c->nodes[self->step.in[0]];
    if (value->slot == NONE && inst_at(c, value->source)->access == CF_ACCESS_VECTOR) {
        value->slot = slot;
        self->step.run = NULL;
    }
}

static void assign_slots(compiler *c) {
    cf_tile_program *program = c->program;
    for (int i = 0; i < c->ir->count; i++)
        if (port_kind(inst_at(c, i)) != NONE) add_port(c, i);
    count_uses_by_steps(c);
    for (int i = 0; i < c->ir->count; i++) {
        const cf_inst *inst = inst_at(c, i);
        node *self = &c->nodes[i];
        if (inst->op == CF_IR_CONST && self->uses) {
            self->slot = new_slot(c, CF_ACCESS_SCALAR, lane_bytes(inst->type));
            program->homes[self->slot].constant = true;
        }
        if (!self->step.run) continue;
        cf_tile_step step = self->step;
        for (int k = 0; k < self->operands; k++)
            step.in[k] = use_slot(c, &c->nodes[step.in[k]]);
        /* A step looks up all three slots, so those that it ignores must exist too. */
        for (int k = inst->op == CF_IR_REDUCE ? 2 : 1; k < 3; k++)
            if (k >= self->operands) step.in[k] = step.in[0];
        if (self->slot == NONE && inst->op != CF_IR_CHECK) self->slot = take_slot(c, inst);
        step.out = self->slot;
        program->steps[inst->access][program->step_counts[inst->access]++] = step;
    }
    int last = program->step_counts[CF_ACCESS_VECTOR] - 1;
    for (int i = 0; i < program->port_counts[CF_PORT_STORE]; i++) {
        cf_tile_port *port = &program->ports[CF_PORT_STORE][i];
        port->written_last = port->slot == program->steps[CF_ACCESS_VECTOR][last].out;
    }
}

static int choose_tile_lanes(const compiler *c) {
    int64_t bytes = 0;
    for (int i = 0; i < c->program->slot_count; i++)
        if (c->program->homes[i].access == CF_ACCESS_VECTOR) bytes += c->rooms[i].lane_bytes;
    int lanes = MOST_TILE_LANES;
    while (lanes > LEAST_TILE_LANES && lanes * bytes > TILE_BUDGET_BYTES)
        lanes /= 2;
    return lanes;
}

/* Returns the bytes that the constants take. */
static size_t place_slots(compiler *c, int block_lanes) {
    cf_tile_program *program = c->program;
    size_t constants = 0, scratch = cf_align(program->slot_count * sizeof(cf_slot));
    for (int i = 0; i < program->slot_count; i++) {
        cf_slot_home *home = &program->homes[i];
        int lanes = home->access == CF_ACCESS_SCALAR ? block_lanes : program->tile_lanes;
        size_t *used = home->constant ? &constants : &scratch;
        home->offset = (uint32_t)*used;
        *used += cf_align((size_t)lanes * c->rooms[i].lane_bytes);
        /* The driver spreads a packed row's value by whole vectors, and so runs over. */
        if (home->access == CF_ACCESS_ROW) *used += CF_ALIGNMENT;
    }
    program->code.scratch_bytes = scratch;
    return constants;
}

static void fill_constants(const compiler *c, int block_lanes) {
    for (int i = 0; i < c->ir->count; i++) {
        const cf_inst *inst = inst_at(c, i);
        if (inst->op != CF_IR_CONST || c->nodes[i].slot == NONE) continue;
        uint64_t pattern = inst->type == CF_IR_MASK ? -inst->imm : inst->imm;
        if (lane_bytes(inst->type) == 4) pattern = (uint32_t)pattern * UINT64_C(0x100000001);
        char *block = c->program->constants + c->program->homes[c->nodes[i].slot].offset;
        for (int at = 0; at < block_lanes * lane_bytes(inst->type); at += sizeof pattern)
            memcpy(block + at, &pattern, sizeof pattern);
    }
}

static void free_program(cf_code *code) {
    cf_tile_program *program = (cf_tile_program *)code;
    cf_free(program->constants);
    cf_free(program);
}

/* An instruction takes two slots at most: a port's, and its result's or its accumulators'. */
static size_t most_slots(const cf_ir *ir) { return 2 * (size_t)ir->count + 1; }

/* One allocation, with room for as many steps and ports as there could be. */
static cf_tile_program *new_program(const compiler *c) {
    size_t steps[CF_ACCESS_SCALAR + 1] = {0}, ports[CF_PORT_KINDS] = {0};
    size_t bytes = sizeof(cf_tile_program) + most_slots(c->ir) * sizeof(cf_slot_home);
    for (int i = 0; i < c->ir->count; i++) {
        const cf_inst *inst = inst_at(c, i);
        if (c->nodes[i].step.run) steps[inst->access]++, bytes += sizeof(cf_tile_step);
        if (port_kind(inst) != NONE) ports[port_kind(inst)]++, bytes += sizeof(cf_tile_port);
    }
    cf_tile_program *program = cf_calloc(1, bytes);
    if (!program) return NULL;
    cf_tile_step *step = (cf_tile_step *)(program + 1);
    for (int access = 0; access <= CF_ACCESS_SCALAR; step += steps[access++])
        program->steps[access] = step;
    cf_tile_port *port = (cf_tile_port *)step;
    for (int kind = 0; kind < CF_PORT_KINDS; port += ports[kind++])
        program->ports[kind] = port;
    program->homes = (cf_slot_home *)port;
    return program;
}

static cf_code *compile(compiler *c) {
    const cf_tile_driver *driver = CF_ISA_PICK(c->isa, cf_portable_driver);
    choose_steps(c);
    cf_tile_program *program = c->program = new_program(c);
    if (!program) return NULL;
    program->code = (cf_code){.run = driver->run, .free = free_program};
    assign_slots(c);
    program->tile_lanes = choose_tile_lanes(c);
    program->constants = cf_malloc_aligned(place_slots(c, driver->block_lanes) + CF_ALIGNMENT);
    if (!program->constants) {
        free_program(&program->code);
        return NULL;
    }
    fill_constants(c, driver->block_lanes);
    return &program->code;
}

cf_code *cf_portable_compile(const cf_ir *ir, cf_isa isa) {
    cf_arena arena = {0};
    compiler c = {.ir = ir, .isa = isa, .first_free = {NONE, NONE}};
    c.nodes = CF_NEW(&arena, node, ir->count + 1);
    c.rooms = CF_NEW(&arena, room, most_slots(ir));
    cf_code *code = c.nodes && c.rooms ? compile(&c) : NULL;
    cf_arena_free(&arena);
    return code;
}
