#include "graph/op.h"

#define OP_ROW(id, ...) [CF_OP_##id] = {__VA_ARGS__},
const cf_op_info cf_ops[CF_OP_COUNT] = {CF_OPS(OP_ROW)};
