#include "exec/loop.h"

cf_code *cf_native_compile(const cf_ir *ir, cf_isa isa, const char **declined) {
    (void)ir;
    (void)isa;
    *declined = "the native executor needs AVX2";
    return NULL;
}

char *cf_native_disassemble(const cf_code *code) {
    (void)code;
    return NULL;
}
