#include "fusion/ir.h"

#include "core/memory.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define IR_ROW(id, ...) [CF_IR_##id] = {#id, __VA_ARGS__},
const cf_ir_op_info cf_ir_ops[CF_IR_OP_COUNT] = {CF_IR_OPS(IR_ROW)};

void cf_ir_free(cf_ir *ir) {
    cf_free(ir->insts);
    *ir = (cf_ir){0};
}

enum { LINE_BYTES = 96 };

static const char *const type_names[] = {"i32", "i64", "f32", "f64", "mask"};
static const char *const memory_names[] = {"u8", "i8", "u16", "i16", "f16", "bf16", "b32", "b64"};
static const char *const rounding_names[] = {"nearest", "floor", "ceil", "trunc"};
static const char *const access_notes[] = {"", "  ; each row", "  ; once"};

__attribute__((format(printf, 2, 3))) static void append(char *line, const char *format, ...) {
    size_t used = strlen(line);
    va_list args;
    va_start(args, format);
    vsnprintf(line + used, LINE_BYTES - used, format, args);
    va_end(args);
}

static void append_constant(char *line, const cf_inst *inst) {
    if (inst->type == CF_IR_F32) {
        float value;
        memcpy(&value, &(uint32_t){(uint32_t)inst->imm}, sizeof value);
        append(line, " %.9g", value);
    } else if (inst->type == CF_IR_F64) {
        double value;
        memcpy(&value, &inst->imm, sizeof value);
        append(line, " %.17g", value);
    } else {
        append(line, inst->imm < 256 ? " %" PRIu64 : " 0x%" PRIx64, inst->imm);
    }
}

static void format_inst(char *line, int index, const cf_inst *inst) {
    if (!cf_ir_op_is(inst->op, CF_IR_EFFECT))
        append(line, "%%%d: %s = ", index, type_names[inst->type]);
    append(line, "%s", cf_ir_ops[inst->op].name);
    switch (inst->op) {
    case CF_IR_CONST: append_constant(line, inst); break;
    case CF_IR_LOAD:
    case CF_IR_STORE: append(line, ".%s arg%d", memory_names[inst->variant], inst->arg); break;
    case CF_IR_REDUCE: append(line, ".%s arg%d", cf_ir_ops[inst->variant].name, inst->arg); break;
    case CF_IR_ROUND: append(line, ".%s", rounding_names[inst->variant]); break;
    case CF_IR_CALL1:
    case CF_IR_CALL2: append(line, ".%s", cf_ops[inst->variant].name); break;
    default: break;
    }
    for (int i = 0; i < cf_ir_ops[inst->op].operands; i++)
        append(line, " %%%d", inst->in[i]);
    append(line, "%s\n", inst->op == CF_IR_CONST ? "" : access_notes[inst->access]);
}

char *cf_ir_format(const cf_ir *ir) {
    char *text = cf_calloc((size_t)ir->count + 1, LINE_BYTES);
    if (!text) return NULL;
    char *end = text;
    for (int i = 0; i < ir->count; i++) {
        format_inst(end, i, &ir->insts[i]);
        for (; *end; end++)
            if (*end >= 'A' && *end <= 'Z') *end += 'a' - 'A';
    }
    return text;
}
