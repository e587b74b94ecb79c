/* NumPy's .npy format, in memory. */
#ifndef CF_CLI_NPY_H
#define CF_CLI_NPY_H

#include "castfuse/tensor.h"
#include "cli/files.h"

/* What the header of a .npy file says. */
typedef struct {
    char kind; /* NumPy's letter: b, i, u, f, V, S or U. */
    bool big_endian, fortran_order;
    size_t item_size;
    int rank;
    int64_t shape[CF_MAX_RANK];
    size_t count;
    const char *data; /* count * item_size bytes, inside the file. */
} npy_header;

bool npy_has_magic(const char *bytes, size_t size);

/* Reads any version of the header, and checks that the file holds just the data that it promises.
 */
bool npy_read_header(const char *bytes, size_t size, npy_header *header);

/* NumPy saves bf16, float8 and 4-bit arrays as untyped bytes. They are read as `*expected`, which
 * is NULL where nothing is known. The tensor is owned as an op's result is. */
bool npy_decode(cf_device *device, const char *bytes, size_t size, const cf_dtype *expected,
                cf_tensor **tensor);

bool npy_write(cf_tensor *tensor, const char *path);

#endif
