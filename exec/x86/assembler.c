#include "exec/x86/assembler.h"

#include <string.h>

uint8_t *cf_x86_reserve(x86_assembler *a, int bytes) {
    while (a->size + bytes > a->capacity)
        a->bytes = cf_x86_grow(a->program->arena, a->bytes, a->capacity, &a->capacity, 1);
    a->size += bytes;
    return a->bytes + a->size - bytes;
}

void cf_x86_pad(x86_assembler *a, int bytes) {
    if (bytes) ZydisEncoderNopFill(cf_x86_reserve(a, bytes), (ZyanUSize)bytes);
}

static void append(x86_assembler *a, const ZydisEncoderRequest *request) {
    ZyanUSize length = ZYDIS_MAX_INSTRUCTION_LENGTH;
    uint8_t *room = cf_x86_reserve(a, ZYDIS_MAX_INSTRUCTION_LENGTH);
    a->failed |= ZYAN_FAILED(ZydisEncoderEncodeInstruction(request, room, &length));
    a->size -= ZYDIS_MAX_INSTRUCTION_LENGTH - (int)length;
}

static void describe(ZydisEncoderOperand *to, const x86_operand *from) {
    *to = (ZydisEncoderOperand){.type = from->type};
    if (from->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        to->reg.value = from->reg;
    } else if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        to->imm.s = from->number;
    } else {
        to->mem.base = from->reg;
        to->mem.index = from->index;
        to->mem.scale = from->scale;
        to->mem.displacement = from->number;
        to->mem.size = from->bytes;
    }
}

static void encode_anew(x86_assembler *a, const x86_instruction *instruction) {
    ZydisEncoderRequest *request = &a->request;
    request->machine_mode = ZYDIS_MACHINE_MODE_LONG_64;
    request->mnemonic = instruction->mnemonic;
    request->allowed_encodings =
        instruction->evex ? ZYDIS_ENCODABLE_ENCODING_EVEX
                          : ZYDIS_ENCODABLE_ENCODING_LEGACY | ZYDIS_ENCODABLE_ENCODING_VEX;
    request->evex.zeroing_mask = instruction->zeroing;
    int count = 0;
    for (; count < ZYDIS_ENCODER_MAX_OPERANDS && instruction->operands[count].type; count++)
        describe(&request->operands[count], &instruction->operands[count]);
    request->operand_count = (ZyanU8)count;
    request->operands[3].reg.is4 = instruction->mnemonic == X86(VBLENDVPS);
    append(a, request);
}

static x86_encoded *recent_slot(x86_assembler *a, const x86_instruction *instruction) {
    uint32_t hash = instruction->mnemonic;
    for (int i = 0; i < ZYDIS_ENCODER_MAX_OPERANDS; i++)
        hash = hash * 37 + instruction->operands[i].reg + (uint32_t)instruction->operands[i].number;
    return &a->recent[hash * 0x9e3779b1 >> (32 - ENCODED_BITS)];
}

void cf_x86_encode(x86_assembler *a, const x86_instruction *instruction) {
    _Static_assert(sizeof *instruction == 64, "padding would make equal instructions differ");
    x86_encoded *known = recent_slot(a, instruction);
    int start = a->size;
    if (memcmp(&known->instruction, instruction, sizeof *instruction) == 0) {
        uint8_t *copy = cf_x86_reserve(a, known->length);
        memcpy(copy, a->bytes + known->start, (size_t)known->length);
        return;
    }
    encode_anew(a, instruction);
    *known = (x86_encoded){*instruction, start, a->size - start};
}

int cf_x86_jump(x86_assembler *a, ZydisMnemonic condition) {
    ZydisEncoderRequest request = {.machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
                                   .mnemonic = condition,
                                   .branch_type = ZYDIS_BRANCH_TYPE_NEAR,
                                   .branch_width = ZYDIS_BRANCH_WIDTH_32,
                                   .operand_count = 1,
                                   .operands = {{.type = ZYDIS_OPERAND_TYPE_IMMEDIATE}}};
    append(a, &request);
    return a->size;
}

void cf_x86_aim(x86_assembler *a, int jump, int target) {
    int32_t distance = target - jump;
    memcpy(a->bytes + jump - sizeof distance, &distance, sizeof distance);
}

x86_operand cf_x86_locate(x86_assembler *a, x86_address address) {
    ZydisRegister base = address.arg == FRAME_ARG ? REG_FRAME : a->pointers[address.arg];
    if (base) return mem(base, address.offset, address.bytes);
    ASM(a, MOV, reg(REG_SPARE), frame_pointer(address.arg));
    x86_operand place = mem(REG_SPARE, address.offset, address.bytes);
    if (address.scale) place.index = REG_COLUMN, place.scale = address.scale;
    return place;
}

/* The tail's length is a sum of 4, 2 and 1. Returns a jump that is taken if it lacks `elements`. */
static int skip_unless_piece(x86_assembler *a, int elements) {
    ASM(a, TEST, FRAME_FIELD(tail), imm(elements));
    return cf_x86_jump(a, X86(JZ));
}

static void point_at_tail(x86_assembler *a, x86_address address) {
    address.bytes = 8;
    x86_operand start = cf_x86_locate(a, address);
    ASM(a, LEA, reg(REG_SPARE), start);
}

/* Works back from the end, so that each piece goes into the low lanes. */
void cf_x86_load_partial(x86_assembler *a, x86_address address, int number) {
    static const uint16_t inserts[] = {
        [1] = X86(VPINSRB), [2] = X86(VPINSRW), [4] = X86(VPINSRD), [8] = X86(VPINSRQ)};
    x86_operand lanes = vector(number, 16);
    point_at_tail(a, address);
    for (int i = 0; i < address.scale; i++)
        ASM(a, ADD, reg(REG_SPARE), FRAME_FIELD(tail));
    ASM(a, VPXOR, lanes, lanes, lanes);
    for (int elements = 1; elements <= 4; elements *= 2) {
        int bytes = elements * address.scale, skip = skip_unless_piece(a, elements);
        ASM(a, SUB, reg(REG_SPARE), imm(bytes));
        if (elements > 1) ASM(a, VPSLLDQ, lanes, lanes, imm(bytes));
        cf_x86_encode(
            a, &(x86_instruction){.mnemonic = inserts[bytes],
                                  .operands = {lanes, lanes, mem(REG_SPARE, 0, bytes), imm(0)}});
        cf_x86_aim(a, skip, a->size);
    }
}

void cf_x86_store_partial(x86_assembler *a, x86_address address, int number) {
    static const uint16_t extracts[] = {
        [1] = X86(VPEXTRB), [2] = X86(VPEXTRW), [4] = X86(VPEXTRD), [8] = X86(VPEXTRQ)};
    x86_operand lanes = vector(number, 16);
    point_at_tail(a, address);
    for (int elements = 4; elements; elements /= 2) {
        int bytes = elements * address.scale, skip = skip_unless_piece(a, elements);
        cf_x86_encode(a, &(x86_instruction){.mnemonic = extracts[bytes],
                                            .operands = {mem(REG_SPARE, 0, bytes), lanes, imm(0)}});
        if (elements > 1) {
            ASM(a, VPSRLDQ, lanes, lanes, imm(bytes));
            ASM(a, ADD, reg(REG_SPARE), imm(bytes));
        }
        cf_x86_aim(a, skip, a->size);
    }
}
