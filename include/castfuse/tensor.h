/** Lazy tensors: making them, owning them and reading their values.
 *
 *  An op only records itself. Nothing is computed until cf_eval, cf_read or cf_data asks.
 *
 *  Ownership. Tensors are immutable, reference-counted and usable from any thread. A function that
 *  returns a tensor borrows its arguments. The thread's innermost open scope owns the result, or
 *  the caller when none is open; cf_retain keeps a tensor past the end of its scope.
 *
 *  Errors. A function that returns a tensor never returns NULL. When it fails, the result carries
 *  the error, and so does everything recorded from that result. One check, of the final cf_eval or
 *  cf_read, reports the first mistake. Such a result is owned and released like any other.
 *
 *  Whatever makes a tensor may give CF_ERR_DTYPE for a value that is no dtype, CF_ERR_SHAPE for a
 *  negative extent, and CF_ERR_LIMIT past CF_MAX_RANK axes or 2^56 elements. */
#ifndef CASTFUSE_TENSOR_H
#define CASTFUSE_TENSOR_H

#include "castfuse/device.h"
#include "castfuse/dtype.h"

CF_BEGIN_DECLS

typedef struct cf_tensor cf_tensor;

/** Belongs to the thread that opened it, which closes it once, before the thread ends. */
typedef struct cf_scope cf_scope;

/* Ownership */

/** Opens a scope on this thread. It cannot fail. */
CF_API cf_scope *cf_scope_open(void);

/** Releases the scope's tensors, and closes any scope still open inside it. NULL is ignored. */
CF_API void cf_scope_close(cf_scope *scope);

/** Closes the scope but hands `result` on, to the enclosing scope or else to the caller. This is
 *  how a function made of several ops returns. */
CF_API cf_tensor *cf_scope_return(cf_scope *scope, cf_tensor *result);

/** Names the ops that this thread records from now on, in dumps and in errors, until the next call
 *  or the end of the innermost scope. Copies `label`; NULL ends it. With no open scope, or no
 *  memory, it does nothing. */
CF_API void cf_scope_label(const char *label);

/** Adds a reference that belongs to the caller, and returns `tensor`. NULL is ignored. */
CF_API cf_tensor *cf_retain(cf_tensor *tensor);

/** Drops a reference that belongs to the caller, never one that a scope owns. NULL is ignored. */
CF_API void cf_release(cf_tensor *tensor);

/* Making tensors from memory. Elements are in row-major order, and need no alignment. `data` may
 * be NULL when there are none. */

/** Copies `data`, and for CF_STRING the text too. */
CF_API cf_tensor *cf_from_data(cf_device *device, cf_dtype dtype, cf_dims shape, const void *data);

/** What a caller may tell cf_borrow about its memory. */
enum {
    /** Read by many evaluations, so worth keeping in the layout that a matmul likes best. */
    CF_BORROW_WEIGHT = 1,
    /** Part of a read-only mapping of a file, whose pages castfuse may let go once it has packed
     *  them: they come back from the file. Any other memory would lose its contents. */
    CF_BORROW_MAPPED = 2,
    /** Writable private memory that nothing else reads. Once castfuse has packed it, it may let its
     *  pages go, and write them again if it needs them. The contents are then not to be relied on.
     */
    CF_BORROW_DONATED = 4
};

/** Tells the owner of borrowed memory that castfuse has done with it. It may call castfuse. */
typedef void (*cf_release_fn)(void *context);

/** Uses `data` where it lies. It must stay unchanged until `release(context)` is called: exactly
 *  once, on any thread, even when this call fails. `release` may be NULL. Strings are copied and
 *  released at once. `flags` is 0 or CF_BORROW_ flags, and any other bit is CF_ERR_ARGUMENT. */
CF_API cf_tensor *cf_borrow(cf_device *device, cf_dtype dtype, cf_dims shape, const void *data,
                            unsigned flags, cf_release_fn release, void *context);

/** A number on no device, for use as an operand. It takes the dtype of the tensor that it meets,
 *  unless it is of a higher kind (bool < integer < float). A float dtype rounds it, and an integer
 *  dtype that cannot hold it makes the op CF_ERR_VALUE. These bare numbers are owned as any tensor
 *  is. */
CF_API cf_tensor *cf_float(double value);
CF_API cf_tensor *cf_int(int64_t value);
CF_API cf_tensor *cf_uint(uint64_t value);
CF_API cf_tensor *cf_bool(bool value);

/** The same values on another device. They are computed, when asked for, by the old one, and
 *  are not copied. CF_ERR_DEVICE for a tensor that depends on a placeholder. */
CF_API cf_tensor *cf_to_device(cf_tensor *tensor, cf_device *device);

/* Asking about a tensor. None of these computes anything. NULL, and a tensor that carries an error,
 * have the dtype bool, no axes, no elements and no device. */

/** The error that the tensor carries, which cf_last_error then describes; or CF_OK. */
CF_API cf_status cf_tensor_status(const cf_tensor *tensor);
/** For a bare number, that of its C type: f64, i64, u64 or bool. */
CF_API cf_dtype cf_tensor_dtype(const cf_tensor *tensor);
/** Its extents, outermost first. The list lasts as long as the tensor. */
CF_API cf_dims cf_tensor_shape(const cf_tensor *tensor);
/** The number of elements. */
CF_API int64_t cf_tensor_size(const cf_tensor *tensor);
/** The number of elements times cf_dtype_size. */
CF_API size_t cf_tensor_bytes(const cf_tensor *tensor);
/** Borrowed from the tensor. NULL for a bare number. */
CF_API cf_device *cf_tensor_device(const cf_tensor *tensor);
/** Whether its values are in memory. */
CF_API bool cf_tensor_is_evaluated(const cf_tensor *tensor);
/** Whether it is a placeholder, or is recorded from one, and so cannot be evaluated. */
CF_API bool cf_tensor_is_symbolic(const cf_tensor *tensor);

/** Names one tensor in dumps and errors, and returns it with no new reference. Copies `label`;
 *  NULL removes the name, and so does a want of memory. */
CF_API cf_tensor *cf_label(cf_tensor *tensor, const char *label);

/* Evaluation. It gives the error that a tensor carries; CF_ERR_VALUE for a bad index, an integer
 * division by zero or a failed checked cast, with the op and the position; and CF_ERR_PLACEHOLDER
 * for what depends on a placeholder. A tensor that failed stays unevaluated, and may be tried
 * again. Threads may evaluate the same tensors at once. */

/** Computes the tensor and keeps its values; it then lets go of what it was recorded from. */
CF_API cf_status cf_eval(cf_tensor *tensor);

/** Computes several tensors in one plan, so that they share work and kernels. CF_ERR_DEVICE unless
 *  they are on one device. */
CF_API cf_status cf_eval_all(cf_tensor *const *tensors, size_t count);

/** Evaluates, and copies the values out. CF_ERR_ARGUMENT unless `bytes` is cf_tensor_bytes. The
 *  text of strings is not copied, and lasts as long as the tensor. */
CF_API cf_status cf_read(cf_tensor *tensor, void *out, size_t bytes);

/** Evaluates, and points at the values, which last as long as the tensor. NULL on failure. */
CF_API cf_status cf_data(cf_tensor *tensor, const void **data);

CF_END_DECLS

#endif
