/* The bytes of a model or of its external data. Every weight that lies in them holds a reference.
 */
#ifndef CF_ONNX_SOURCE_H
#define CF_ONNX_SOURCE_H

#include "castfuse/tensor.h"
#include "onnx/wire.h"

#include <limits.h>
#include <stdatomic.h>
#include <sys/stat.h>

typedef struct cf_onnx_source {
    atomic_int_least64_t refs;
    cf_bytes bytes;
    /* Only of a file that is mapped: its real path, and how it was when it was opened. */
    char *path;
    struct stat opened;
    cf_release_fn release;
    void *context;
} cf_onnx_source;

cf_status cf_source_open(const char *path, cf_onnx_source **source);

/* The real path of the file `location` that the model at `model_path` names. It must lie in that
 * path's folder or, if the model is itself a link, in the folder that the link leads to. */
cf_status cf_locate_beside(const char *model_path, const char *location, char file[PATH_MAX]);

/* The files of one model, each with a reference. */
typedef struct cf_file_list {
    struct cf_file_list *next;
    cf_onnx_source *source;
} cf_file_list;

cf_status cf_file_list_add(cf_file_list **list, cf_onnx_source *source);
/* Lets go of the files that are not mapped, or of them `all`. */
void cf_file_list_drop(cf_file_list **list, bool all);

/* CF_ERR_IO if one of these mapped files has been written to. Its weights would be wrong, and
 * reading past its new end would kill the process. */
cf_status cf_check_files(const cf_file_list *list);

/* Calls `release` even when it fails. */
cf_status cf_source_borrow(cf_bytes bytes, cf_release_fn release, void *context,
                           cf_onnx_source **source);

cf_onnx_source *cf_source_retain(cf_onnx_source *source);
/* Takes a cf_onnx_source or NULL, and is a cf_release_fn. */
void cf_source_release(void *source);

/* What bytes that are no model seem to be, such as "a zip archive"; or NULL. */
const char *cf_guess_format(cf_bytes bytes);
bool cf_is_lfs_pointer(cf_bytes bytes);

#endif
