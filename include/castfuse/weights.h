/** Files of weights, GGUF and safetensors: tensors by name, and the file's metadata.
 *
 *  Names last as long as the file is open, and need not be valid UTF-8. Asked about NULL, or about
 *  a name that the file lacks, a function that returns no tensor answers 0, NULL or no axes.
 *  docs/limits.md gives the limits. */
#ifndef CASTFUSE_WEIGHTS_H
#define CASTFUSE_WEIGHTS_H

#include "castfuse/tensor.h"

CF_BEGIN_DECLS

/** Immutable, so any number of threads may use one at once. */
typedef struct cf_weights cf_weights;

/** Opens a file, whose content decides the format. The caller closes it; it is NULL on failure.
 *
 *  The file is read, and nothing depends on it afterwards. With CF_SETTING_MAP_FILES, one of over
 *  1 MiB is mapped instead, and must not be written to while any of its tensors lasts.
 *
 *  Errors: CF_ERR_IO; CF_ERR_FORMAT; CF_ERR_LIMIT; and CF_ERR_UNSUPPORTED, which names a tensor
 *  whose type is neither a dtype nor a format of cf_dequantize_packed. */
CF_API cf_status cf_weights_open(cf_device *device, const char *path, cf_weights **weights);

/** The same for a file in memory. The bytes must stay unchanged until `release(context)` is called:
 *  exactly once, on any thread, even when this call fails. `release` may be NULL. */
CF_API cf_status cf_weights_open_memory(cf_device *device, const void *bytes, size_t size,
                                        cf_release_fn release, void *context, cf_weights **weights);

/** The tensors that it has given stay valid. NULL is ignored. */
CF_API void cf_weights_close(cf_weights *weights);

/** The names of the tensors, in the file's order, and NULL past the last. */
CF_API const char *cf_weights_name(const cf_weights *weights, size_t index);

/** How a tensor is stored: the name of a dtype, such as "f16", or of a block format, such as
 *  "q4_k". The text outlasts the file. */
CF_API const char *cf_weights_type(const cf_weights *weights, const char *name);

/** A tensor's extents in values, outermost first, which is the reverse of GGUF's own order. */
CF_API cf_dims cf_weights_shape(const cf_weights *weights, const char *name);

/** A tensor as it is stored, with no copy. One in a block format is u8, and its last axis holds the
 *  bytes of a row. It is owned as an op's result is. CF_ERR_ARGUMENT if there is no such tensor. */
CF_API cf_tensor *cf_weights_tensor(const cf_weights *weights, const char *name);

/** The keys of the metadata, in the file's order, and NULL past the last. */
CF_API const char *cf_weights_key(const cf_weights *weights, size_t index);

/** A value of the metadata: a scalar, or a vector for a list, in its own dtype. Text is CF_STRING,
 *  with a terminator after each string. It is owned as an op's result is. CF_ERR_ARGUMENT if there
 *  is no such key, and CF_ERR_UNSUPPORTED for a list of lists. */
CF_API cf_tensor *cf_weights_metadata(const cf_weights *weights, const char *key);

CF_END_DECLS

#endif
