/* Machine code in a growing buffer, by way of Zydis's encoder. */
#ifndef CF_EXEC_X86_ASSEMBLER_H
#define CF_EXEC_X86_ASSEMBLER_H

#include "exec/x86/program.h"

#include <stddef.h>

#define REG(name) ZYDIS_REGISTER_##name

/* The general registers that have a fixed job. The rest point at the arguments' rows. */
#define REG_FRAME REG(RDI)
#define REG_POOL REG(RSI)
#define REG_COLUMN REG(RCX)
#define REG_FAULTS REG(EDX)
#define REG_SPARE REG(RAX)

typedef struct {
    uint16_t type; /* A ZydisOperandType; 0 ends a list. */
    uint8_t scale, bytes;
    uint16_t reg, index; /* For memory, `reg` is the base. */
    int32_t number;      /* The displacement or the immediate. */
} x86_operand;

typedef struct {
    uint16_t mnemonic;
    bool evex, zeroing;
    x86_operand operands[ZYDIS_ENCODER_MAX_OPERANDS];
} x86_instruction;

/* An instruction that is already in the buffer. The blocks repeat each other, and copying its bytes
 * takes a tenth of the time that encoding does. */
typedef struct {
    x86_instruction instruction;
    int start, length;
} x86_encoded;

enum { ENCODED_BITS = 7 };

typedef struct {
    x86_program *program;
    uint8_t *bytes; /* The pool, and then the code. */
    int size, capacity;
    bool failed; /* The encoder refused an instruction. */
    /* Each argument's register, or 0 if its pointer stays in the frame. One in a register moves
     * along the row, because an indexed operand costs Intel's cores an extra micro-op. */
    uint16_t *pointers;
    ZydisEncoderRequest request; /* Reused, since it is large to clear. */
    x86_encoded recent[1 << ENCODED_BITS];
} x86_assembler;

static inline x86_operand reg(ZydisRegister id) {
    return (x86_operand){.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg = id};
}

static inline x86_operand imm(int32_t value) {
    return (x86_operand){.type = ZYDIS_OPERAND_TYPE_IMMEDIATE, .number = value};
}

static inline x86_operand mem(ZydisRegister base, int32_t offset, int bytes) {
    return (x86_operand){
        .type = ZYDIS_OPERAND_TYPE_MEMORY, .reg = base, .number = offset, .bytes = bytes};
}

/* The smallest kind of vector register that holds `bytes`. */
static inline x86_operand vector(int number, int bytes) {
    return reg((bytes == 64 ? REG(ZMM0) : bytes == 32 ? REG(YMM0) : REG(XMM0)) + number);
}

#define FRAME_FIELD(field) mem(REG_FRAME, (int32_t)offsetof(x86_frame, field), 8)

static inline x86_operand frame_pointer(int arg) {
    return mem(REG_FRAME, (int32_t)(offsetof(x86_frame, args) + arg * sizeof(cf_loop_arg)), 8);
}

#define ASM(a, name, ...)                                                                          \
    cf_x86_encode(a, &(x86_instruction){.mnemonic = X86(name), .operands = {__VA_ARGS__}})

void cf_x86_encode(x86_assembler *a, const x86_instruction *instruction);

/* Appends room for the caller to fill. */
uint8_t *cf_x86_reserve(x86_assembler *a, int bytes);
void cf_x86_pad(x86_assembler *a, int bytes);

/* Returns a handle for cf_x86_aim, which sets the target. */
int cf_x86_jump(x86_assembler *a, ZydisMnemonic condition);
void cf_x86_aim(x86_assembler *a, int jump, int target);

/* May load a pointer into REG_SPARE first. */
x86_operand cf_x86_locate(x86_assembler *a, x86_address address);

/* Loads or stores the tail's 8- or 16-bit elements, for which AVX2 has no masked move. A store
 * destroys the register. */
void cf_x86_load_partial(x86_assembler *a, x86_address address, int number);
void cf_x86_store_partial(x86_assembler *a, x86_address address, int number);

/* allocate.c: gives each shared value a register or a home. */
void cf_x86_place_shared(x86_program *p);
void cf_x86_load_pinned_constants(x86_assembler *a);
void cf_x86_assemble_block(x86_assembler *a, x86_block_id id);

/* kernel.c: the pool, and after it a function of one x86_frame that returns nonzero on a fault. */
void cf_x86_assemble(x86_assembler *a);

#endif
