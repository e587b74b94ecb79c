/* The primitives that run on their own: indexing, sorting, scans, generators, depthwise
 * convolution, grouped products and attention over ranges. */
#ifndef CF_EXEC_LIBRARY_LIBRARY_H
#define CF_EXEC_LIBRARY_LIBRARY_H

#include "core/buffer.h"
#include "exec/copy.h"
#include "exec/loop.h"
#include "exec/threads.h"
#include "graph/op.h"

/* Contiguous elements. An operand's need not be aligned, and nor need a result's. */
typedef struct {
    void *data;
    cf_dtype dtype;
    cf_dims shape;
    int64_t size;
} cf_array;

enum { CF_MAX_LIBRARY_INPUTS = 5 };

/* One node. An op that can fail is run even when its result is empty. */
typedef struct {
    cf_op op;
    int mode;
    cf_dims attrs;
    cf_array in[CF_MAX_LIBRARY_INPUTS];
    cf_array out;
    cf_buffer *table; /* The weight that a GATHER picks rows of, which it pins itself; or NULL. */
    const cf_code *exponentials; /* For an ATTEND: the code of cf_attend_loop. */
} cf_library_call;

/* As cf_loop_get, for the loop that an ATTEND takes its exponentials with. */
cf_loop *cf_attend_loop(const cf_settings *settings);

/* How much of the context's scratch memory a run needs. It reads no data. */
size_t cf_library_scratch(const cf_library_call *call, const cf_context *context);

/* Sets the error on the calling thread, and the same one at any thread count. */
cf_status cf_library_run(const cf_library_call *call, const cf_context *context);

/* Elements of a GATHER's result, which has no data, as cf_gather_region would copy them from
 * `offset`. False if an index is out of range. */
bool cf_gather_part(const cf_library_call *call, cf_isa isa, int64_t offset, cf_span rows,
                    cf_span cols, char *dense);

#endif
