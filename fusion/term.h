/* A loop's body as a list of terms: graph ops on dtypes, in the order that they run. It holds no
 * extent, stride or scalar value, so one list serves every shape, and its bytes are the key under
 * which the compiled loop is cached.
 *
 * A loop visits `rows` x `cols` elements. Each of its arguments is a pointer and a stride between
 * rows, and is read or written in one of three ways. */
#ifndef CF_FUSION_TERM_H
#define CF_FUSION_TERM_H

#include "graph/op.h"

typedef enum {
    CF_ACCESS_VECTOR, /* A contiguous element for each column. */
    CF_ACCESS_ROW,    /* One element for each row. */
    CF_ACCESS_SCALAR  /* One element for the whole loop. */
} cf_access;

typedef enum {
    CF_TERM_LOAD, /* Reads argument `arg`; mode is its cf_access. */
    CF_TERM_OP, /* The elementwise `op` with its `mode`, on earlier terms; dtype is the result's. */
    CF_TERM_FAULT, /* As CF_TERM_OP, but it never fails: its value is the bool "this would". */
    CF_TERM_STORE, /* Writes in[0] to the vector argument `arg`. */
    CF_TERM_REDUCE /* Combines in[0] over the row, by `op`, into the row argument `arg`. */
} cf_term_kind;

typedef struct {
    uint8_t kind, op, dtype, mode;
    uint16_t arg;
    uint16_t in[3];
} cf_term;

enum { CF_MAX_TERMS = 1024, CF_MAX_LOOP_ARGS = 128 };

#endif
