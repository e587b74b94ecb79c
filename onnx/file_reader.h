/* Reads a range of a file on several threads, and hashes it while it is in cache. */
#ifndef CF_ONNX_FILE_READER_H
#define CF_ONNX_FILE_READER_H

#include "onnx/wire.h"

/* Fills `size` bytes from `offset` of `image`, which has the file's own layout. `offset` is a
 * multiple of CF_HUGE_PAGE. Adds to *digest, which so does not depend on the order of the ranges.
 * Returns 0 or an errno, which is ENODATA if the file ends early. */
int cf_read_range(int file, uint8_t *image, size_t offset, size_t size, int threads,
                  uint64_t *digest);

/* What reading all of such a file would add up to. */
uint64_t cf_digest_of(cf_bytes content);

#endif
