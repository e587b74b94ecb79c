/* The bytes of a model or of its external data. Every weight that lies in them holds a reference.
 *
 * A file is read into memory of our own, unless the device asks for mapped files. While the model
 * loads, its tensors fetch the ranges that they need and borrow them. Settling then closes the
 * file, and gives back the pages that no tensor has borrowed. */
#ifndef CF_ONNX_SOURCE_H
#define CF_ONNX_SOURCE_H

#include "castfuse/tensor.h"
#include "onnx/wire.h"

#include <stdatomic.h>
#include <sys/stat.h>

typedef enum {
    CF_SOURCE_BORROWED, /* The caller's memory. */
    CF_SOURCE_SMALL,    /* A file, in memory from cf_malloc. */
    CF_SOURCE_READ,     /* A file, in pages of our own. */
    CF_SOURCE_MAPPED
} cf_source_kind;

typedef struct cf_onnx_source {
    atomic_int_least64_t refs;
    cf_source_kind kind;
    cf_bytes bytes;
    cf_release_fn release;
    void *context;

    /* Of a file: its real path, how it was when it was opened, and a hash of what has been read. */
    char *path;
    struct stat opened;
    uint64_t digest;

    /* Until it is settled: */
    int file; /* Or -1, once all is read. */
    int threads;
    bool *fetched; /* A flag for each block. */
    size_t fetched_bytes;
    struct cf_source_loan *loans;
    size_t loan_count, loan_room;
} cf_onnx_source;

/* The first bytes can be read at once, and the rest when they have been fetched. */
cf_status cf_source_open(const cf_device *device, const char *path, cf_onnx_source **source);

/* Calls `release` even when it fails. */
cf_status cf_source_borrow(cf_bytes bytes, cf_release_fn release, void *context,
                           cf_onnx_source **source);

/* CF_ERR_IO if the file has changed since it was opened. */
cf_status cf_source_fetch(cf_onnx_source *source, size_t offset, size_t size);

/* A weight that lies at `data`, as cf_borrow gives it; or NULL for want of memory. */
cf_tensor *cf_source_lend(cf_onnx_source *source, cf_device *device, cf_dtype dtype, cf_dims shape,
                          const uint8_t *data);

/* Ends the loading, whether or not it succeeded. Only what was lent can be read afterwards. */
void cf_source_settle(cf_onnx_source *source);

/* CF_ERR_IO if it is a mapped file that has been written to. Its weights would be wrong, and
 * reading past its new end would kill the process. */
cf_status cf_source_check(const cf_onnx_source *source);

cf_onnx_source *cf_source_retain(cf_onnx_source *source);
/* Takes a cf_onnx_source or NULL, and is a cf_release_fn. */
void cf_source_release(void *source);

/* Fails with errno's text, as "cannot `action` `path`". */
cf_status cf_file_failure(const char *action, const char *path);

/* What bytes that are no model seem to be, such as "a zip archive"; or NULL. */
const char *cf_guess_format(cf_bytes bytes);
bool cf_is_lfs_pointer(cf_bytes bytes);

#endif
