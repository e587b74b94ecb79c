/* The bytes of a model or of its external data. Every weight that lies in them holds a reference.
 */
#ifndef CF_ONNX_SOURCE_H
#define CF_ONNX_SOURCE_H

#include "castfuse/tensor.h"
#include "onnx/wire.h"

#include <stdatomic.h>

typedef struct cf_source {
    atomic_int_least64_t refs;
    cf_bytes bytes;
    bool mapped;
    cf_release_fn release;
    void *context;
} cf_source;

cf_status cf_source_open(const char *path, cf_source **source);

/* Opens the file `location` that the model at `model_path` names. It must lie in that path's folder
 * or, if the model is itself a link, in the folder that the link leads to. */
cf_status cf_source_open_beside(const char *model_path, const char *location, cf_source **source);

/* Calls `release` even when it fails. */
cf_status cf_source_borrow(cf_bytes bytes, cf_release_fn release, void *context,
                           cf_source **source);

cf_source *cf_source_retain(cf_source *source);
/* Takes a cf_source or NULL, and is a cf_release_fn. */
void cf_source_release(void *source);

/* What bytes that are no model seem to be, such as "a zip archive"; or NULL. */
const char *cf_guess_format(cf_bytes bytes);
bool cf_is_lfs_pointer(cf_bytes bytes);

#endif
