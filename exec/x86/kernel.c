/* The function around a program's blocks: its pool, its pointers, and its loops. */
#include "core/integers.h"
#include "exec/x86/assembler.h"

#include <string.h>

enum { CALLER_SAVED = 4, FETCH_WINDOW = 32, LINE_BYTES = 64, PREFETCH_BYTES = 2048 };

static const uint16_t pointer_registers[] = {REG(R8),  REG(R9),  REG(R10), REG(R11), REG(RBX),
                                             REG(RBP), REG(R12), REG(R13), REG(R14), REG(R15)};
enum { POINTER_REGISTERS = CF_COUNT(pointer_registers) };

typedef struct {
    uint8_t access;
    uint8_t element_bytes; /* For a vector. */
} loop_argument;

static loop_argument *survey_arguments(const x86_program *p) {
    loop_argument *args = CF_NEW(p->arena, loop_argument, p->ir->arg_count + 1);
    for (int i = 0; i < p->ir->arg_count; i++)
        args[i].access = CF_ACCESS_SCALAR;
    for (int i = 0; i < p->ir->count; i++) {
        const cf_inst *inst = &p->ir->insts[i];
        if (inst->op != CF_IR_LOAD && inst->op != CF_IR_STORE && inst->op != CF_IR_REDUCE) continue;
        loop_argument *arg = &args[inst->arg];
        cf_access access = inst->op == CF_IR_LOAD    ? (cf_access)inst->imm
                           : inst->op == CF_IR_STORE ? CF_ACCESS_VECTOR
                                                     : CF_ACCESS_ROW;
        if (access < arg->access) arg->access = access;
        if (access == CF_ACCESS_VECTOR) arg->element_bytes = cf_element_bytes(inst->variant);
    }
    return args;
}

/* Returns how many registers it used. */
static int load_pointers(x86_assembler *a, const loop_argument *args) {
    int used = 0, count = a->program->ir->arg_count;
    a->pointers = CF_NEW(a->program->arena, uint16_t, count + 1);
    for (int access = CF_ACCESS_VECTOR; access <= CF_ACCESS_ROW; access++) {
        for (int i = 0; i < count && used < POINTER_REGISTERS; i++) {
            if (args[i].access != access) continue;
            a->pointers[i] = pointer_registers[used];
            if (used++ >= CALLER_SAVED) ASM(a, PUSH, reg(a->pointers[i]));
            ASM(a, MOV, reg(a->pointers[i]), frame_pointer(i));
        }
    }
    return used;
}

static void rewind_pointers(x86_assembler *a, const loop_argument *args) {
    ASM(a, NEG, reg(REG_COLUMN));
    for (int i = 0; i < a->program->ir->arg_count; i++) {
        if (!a->pointers[i] || !args[i].element_bytes) continue;
        x86_operand start = mem(a->pointers[i], 0, 8);
        start.index = REG_COLUMN, start.scale = args[i].element_bytes;
        ASM(a, LEA, reg(a->pointers[i]), start);
    }
}

static void advance_pointers(x86_assembler *a, const loop_argument *args) {
    for (int i = 0; i < a->program->ir->arg_count; i++) {
        if (args[i].access == CF_ACCESS_SCALAR) continue;
        x86_operand stride = frame_pointer(i);
        stride.number += (int32_t)offsetof(cf_loop_arg, row_stride);
        if (a->pointers[i]) {
            ASM(a, ADD, reg(a->pointers[i]), stride);
        } else {
            ASM(a, MOV, reg(REG_SPARE), stride);
            ASM(a, ADD, frame_pointer(i), reg(REG_SPARE));
        }
    }
}

static void write_pool(x86_assembler *a) {
    const x86_program *p = a->program;
    uint8_t *pool = cf_x86_reserve(a, p->pool_bytes);
    for (int i = 0; i < p->constant_count; i++) {
        const x86_value *value = &p->values[p->constants[i]];
        if (value->uses) memcpy(pool + value->home, value->constant, (size_t)p->vector_bytes);
    }
}

static int jump_on_column(x86_assembler *a, ZydisMnemonic condition, x86_operand limit) {
    /* Skylake decodes a branch anew each time if it touches the end of a 32-byte window. */
    enum { PAIR_BYTES = 10 };
    int left = FETCH_WINDOW - a->size % FETCH_WINDOW;
    if (left <= PAIR_BYTES) cf_x86_pad(a, left);
    ASM(a, CMP, reg(REG_COLUMN), limit);
    return cf_x86_jump(a, condition);
}

/* The hardware's prefetcher stops at every page. Stores that bypass the cache were no faster than
 * prefetching their lines too, and they need aligned rows. */
static void prefetch(x86_assembler *a, const loop_argument *args, int columns) {
    for (int i = 0; i < a->program->ir->arg_count; i++) {
        int size = args[i].element_bytes;
        for (int offset = 0; offset < columns * size; offset += LINE_BYTES) {
            x86_address ahead = {i, .scale = size, .bytes = 1, .offset = offset + PREFETCH_BYTES};
            x86_operand line = cf_x86_locate(a, ahead);
            ASM(a, PREFETCHT0, line);
        }
    }
}

static int align_loop(x86_assembler *a) {
    cf_x86_pad(a, -a->size & (FETCH_WINDOW - 1));
    return a->size;
}

static void close_loop(x86_assembler *a, const loop_argument *args, int top, int columns,
                       x86_operand end) {
    for (int i = 0; i < a->program->ir->arg_count; i++)
        if (a->pointers[i] && args[i].element_bytes)
            ASM(a, ADD, reg(a->pointers[i]), imm(columns * args[i].element_bytes));
    ASM(a, ADD, reg(REG_COLUMN), imm(columns));
    cf_x86_aim(a, jump_on_column(a, X86(JB), end), top);
}

/* Twice over, the second time with prefetches, which slow down data that is in cache. The block's
 * code does not depend on where it stands, so it is simply copied. */
static void main_loop(x86_assembler *a, const loop_argument *args) {
    int unroll = a->program->unroll, columns = unroll * step_lanes(a->program);
    x86_operand end = FRAME_FIELD(main_end);
    int too_short = jump_on_column(a, X86(JNB), end);
    ASM(a, CMP, FRAME_FIELD(streaming), imm(0));
    int streaming = cf_x86_jump(a, X86(JNZ));

    int top = align_loop(a);
    cf_x86_assemble_block(a, unroll > 1 ? BLOCK_MAIN : BLOCK_SINGLE);
    int bytes = a->size - top;
    close_loop(a, args, top, columns, end);
    int done = cf_x86_jump(a, X86(JMP));

    int second_top = align_loop(a);
    cf_x86_aim(a, streaming, second_top);
    prefetch(a, args, columns);
    uint8_t *copy = cf_x86_reserve(a, bytes);
    memcpy(copy, a->bytes + top, (size_t)bytes);
    close_loop(a, args, second_top, columns, end);
    cf_x86_aim(a, too_short, a->size);
    cf_x86_aim(a, done, a->size);
}

static void single_loop(x86_assembler *a, const loop_argument *args) {
    int skip = jump_on_column(a, X86(JNB), FRAME_FIELD(single_end)), top = a->size;
    cf_x86_assemble_block(a, BLOCK_SINGLE);
    close_loop(a, args, top, step_lanes(a->program), FRAME_FIELD(single_end));
    cf_x86_aim(a, skip, a->size);
}

static void row_loop(x86_assembler *a, const loop_argument *args) {
    int top = a->size;
    cf_x86_assemble_block(a, BLOCK_ROW);
    ASM(a, XOR, reg(REG(ECX)), reg(REG(ECX)));
    main_loop(a, args);
    if (a->program->unroll > 1) single_loop(a, args);
    int skip = jump_on_column(a, X86(JNB), FRAME_FIELD(cols));
    cf_x86_assemble_block(a, BLOCK_TAIL);
    cf_x86_aim(a, skip, a->size);
    rewind_pointers(a, args);
    cf_x86_assemble_block(a, BLOCK_FINISH);
    advance_pointers(a, args);
    ASM(a, DEC, FRAME_FIELD(rows));
    cf_x86_aim(a, cf_x86_jump(a, X86(JNZ)), top);
}

void cf_x86_assemble(x86_assembler *a) {
    const loop_argument *args = survey_arguments(a->program);
    cf_x86_place_shared(a->program);
    write_pool(a);
    ASM(a, ENDBR64, {0});
    ASM(a, LEA, reg(REG_POOL), mem(REG(RIP), 0, 8));
    cf_x86_aim(a, a->size, 0); /* It ends in a distance, as a jump does. */
    int pointers = load_pointers(a, args);
    ASM(a, XOR, reg(REG_FAULTS), reg(REG_FAULTS));
    cf_x86_load_pinned_constants(a);
    cf_x86_assemble_block(a, BLOCK_ONCE);
    row_loop(a, args);
    while (pointers > CALLER_SAVED)
        ASM(a, POP, reg(pointer_registers[--pointers]));
    ASM(a, MOV, reg(REG(EAX)), reg(REG_FAULTS));
    ASM(a, VZEROUPPER, {0});
    ASM(a, RET, {0});
}
