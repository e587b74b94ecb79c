#include "onnx/source.h"

#include "core/error.h"
#include "core/machine.h"
#include "core/memory.h"
#include "core/pages.h"
#include "core/refs.h"
#include "onnx/file_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A file up to this size is never mapped, since reading it is quicker. */
enum { LARGEST_SMALL = 1 << 20 };

/* Files are fetched in blocks: enough work for several threads, however small the tensors are, yet
 * little of a file that the model shares with others. */
enum { BLOCK = 16 * CF_HUGE_PAGE };

/* Of all the sources that are open. */
static atomic_size_t all_fetched_bytes;

typedef struct cf_source_loan {
    size_t start, end;
    cf_tensor *tensor; /* With a reference. */
} source_loan;

cf_status cf_file_failure(const char *action, const char *path) {
    char text[128];
    int code = errno;
    return cf_fail(code == ENOMEM ? CF_ERR_MEMORY : CF_ERR_IO, "cannot %s %s: %s", action, path,
                   strerror_r(code, text, sizeof text));
}

cf_onnx_source *cf_source_retain(cf_onnx_source *source) {
    cf_refs_add(&source->refs);
    return source;
}

static void stop_reading(cf_onnx_source *source) {
    if (source->file >= 0) close(source->file);
    cf_free(source->fetched);
    source->file = -1;
    source->fetched = NULL;
}

void cf_source_release(void *source) {
    cf_onnx_source *self = source;
    if (!self || !cf_refs_drop(&self->refs)) return;
    stop_reading(self);
    all_fetched_bytes -= self->fetched_bytes;
    if (self->kind == CF_SOURCE_READ || self->kind == CF_SOURCE_MAPPED)
        munmap((void *)self->bytes.at, self->bytes.size);
    if (self->release) self->release(self->context);
    cf_free(self->path);
    cf_free(self);
}

cf_status cf_source_borrow(cf_bytes bytes, cf_release_fn release, void *context,
                           cf_onnx_source **source) {
    if (!(*source = cf_malloc(sizeof **source))) {
        if (release) release(context);
        return CF_ERR_MEMORY;
    }
    **source = (cf_onnx_source){
        .refs = 1, .bytes = bytes, .release = release, .context = context, .file = -1};
    return CF_OK;
}

/* Reading */

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool same_size_and_date(const struct stat *a, const struct stat *b) {
    return a->st_size == b->st_size && same_time(a->st_mtim, b->st_mtim);
}

/* A copy can keep the size and the date, but not the time of the last change. That also moves when
 * the file is deleted or renamed over, which does no harm. */
static bool is_as_opened(const cf_onnx_source *source) {
    const struct stat *then = &source->opened;
    struct stat now;
    return fstat(source->file, &now) == 0 && same_size_and_date(&now, then) &&
           (same_time(now.st_ctim, then->st_ctim) || now.st_nlink != then->st_nlink);
}

static cf_status read_range(cf_onnx_source *source, size_t start, size_t end) {
    if (end > source->bytes.size) end = source->bytes.size;
    source->fetched_bytes += end - start;
    size_t total = atomic_fetch_add(&all_fetched_bytes, end - start) + (end - start);
    /* The system would grant the pages, and kill the process when it wrote to them. */
    if (source->kind == CF_SOURCE_READ && total > BLOCK &&
        total > (uint64_t)cf_machine_memory_bytes())
        return cf_fail(
            CF_ERR_MEMORY,
            "out of memory: reading %s would pass the %" PRId64
            " bytes that this process may use. It can be mapped instead, with CASTFUSE_MAP_FILES=1",
            source->path, cf_machine_memory_bytes());
    int error = cf_read_range(source->file, (uint8_t *)source->bytes.at, start, end - start,
                              source->threads, &source->digest);
    if (!is_as_opened(source))
        return cf_fail(CF_ERR_IO, "%s changed while it was being read", source->path);
    errno = error;
    return error ? cf_file_failure("read", source->path) : CF_OK;
}

cf_status cf_source_fetch(cf_onnx_source *source, size_t offset, size_t size) {
    if (source->file < 0) return CF_OK;
    for (size_t block = offset / BLOCK; block * BLOCK < offset + size; block++) {
        size_t first = block;
        for (; block * BLOCK < offset + size && !source->fetched[block]; block++)
            source->fetched[block] = true;
        if (block > first) CF_TRY(read_range(source, first * BLOCK, block * BLOCK));
    }
    /* A model may have more files than a process has descriptors. */
    if (source->fetched_bytes == source->bytes.size) stop_reading(source);
    return CF_OK;
}

/* Opening */

static cf_status make_room(cf_onnx_source *source, size_t size, bool map) {
    void *bytes;
    if (size <= LARGEST_SMALL) {
        if (!(bytes = cf_malloc_aligned(size + 1))) return CF_ERR_MEMORY;
        source->kind = CF_SOURCE_SMALL;
        source->release = cf_free;
        source->context = bytes;
    } else if (map) {
        bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, source->file, 0);
        if (bytes == MAP_FAILED) return cf_file_failure("map", source->path);
        source->kind = CF_SOURCE_MAPPED;
        stop_reading(source);
    } else {
        if (!(bytes = cf_pages_map(size, MAP_NORESERVE)))
            return cf_file_failure("read", source->path);
        source->kind = CF_SOURCE_READ;
    }
    source->bytes = (cf_bytes){bytes, size};
    return CF_OK;
}

static cf_status keep_path(cf_onnx_source *source, const char *path) {
    char real[PATH_MAX];
    if (realpath(path, real)) path = real; /* A file in memory has none. */
    if (!(source->path = cf_malloc(strlen(path) + 1))) return CF_ERR_MEMORY;
    memcpy(source->path, path, strlen(path) + 1);
    return CF_OK;
}

static cf_status open_file(cf_onnx_source *source, const cf_device *device, const char *path) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    source->file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (source->file < 0) return cf_file_failure("open", path);
    if (fstat(source->file, &source->opened) != 0) return cf_file_failure("read", path);
    if (!S_ISREG(source->opened.st_mode))
        return cf_fail(CF_ERR_IO, "cannot read %s: it is %s", path,
                       S_ISDIR(source->opened.st_mode) ? "a folder" : "not a regular file");
    CF_TRY(keep_path(source, path));
    size_t size = (size_t)source->opened.st_size;
    if (!(source->fetched = cf_calloc(size / BLOCK + 1, sizeof(bool)))) return CF_ERR_MEMORY;
    source->threads = (int)cf_device_get(device, CF_SETTING_THREADS);
    CF_TRY(make_room(source, size, cf_device_get(device, CF_SETTING_MAP_FILES)));
    return cf_source_fetch(source, 0, size > 0);
}

cf_status cf_source_open(const cf_device *device, const char *path, cf_onnx_source **source) {
    CF_TRY(cf_source_borrow((cf_bytes){0}, NULL, NULL, source));
    cf_status status = open_file(*source, device, path);
    if (status != CF_OK) cf_source_release(*source);
    return status;
}

/* Lending */

static bool is_ours(const cf_onnx_source *source) {
    return source->kind == CF_SOURCE_SMALL || source->kind == CF_SOURCE_READ;
}

cf_tensor *cf_source_lend(cf_onnx_source *source, cf_device *device, cf_dtype dtype, cf_dims shape,
                          const uint8_t *data) {
    if (is_ours(source) && cf_reserve(&source->loans, &source->loan_room, source->loan_count + 1,
                                      sizeof(source_loan)) != CF_OK)
        return NULL;
    unsigned flags = is_ours(source)                    ? CF_BORROW_DONATED
                     : source->kind == CF_SOURCE_MAPPED ? CF_BORROW_MAPPED
                                                        : 0;
    cf_tensor *tensor = cf_borrow(device, dtype, shape, data, CF_BORROW_WEIGHT | flags,
                                  cf_source_release, cf_source_retain(source));
    size_t start = (size_t)(data - source->bytes.at);
    if (is_ours(source) && cf_tensor_bytes(tensor))
        source->loans[source->loan_count++] =
            (source_loan){start, start + cf_tensor_bytes(tensor), cf_retain(tensor)};
    return tensor;
}

static int by_start(const void *a, const void *b) {
    size_t x = ((const source_loan *)a)->start, y = ((const source_loan *)b)->start;
    return (x > y) - (x < y);
}

/* Tensors may share bytes, and then neither may drop them. Data that has been shown stays. */
static void keep_in_place(const source_loan *shared) {
    const void *data;
    cf_data(shared->tensor, &data);
}

static void drop_what_is_not_lent(cf_onnx_source *source) {
    if (source->loan_count) qsort(source->loans, source->loan_count, sizeof(source_loan), by_start);
    source_loan furthest = {0};
    for (size_t i = 0; i < source->loan_count; i++) {
        const source_loan *next = &source->loans[i];
        if (next->start >= furthest.end) {
            cf_pages_drop(source->bytes.at + furthest.end, next->start - furthest.end);
        } else {
            keep_in_place(&furthest);
            keep_in_place(next);
        }
        if (next->end > furthest.end) furthest = *next;
    }
    cf_pages_drop(source->bytes.at + furthest.end, source->bytes.size - furthest.end);
}

void cf_source_settle(cf_onnx_source *source) {
    stop_reading(source);
    /* Or the system would fill the holes again, to make huge pages of them. */
    if (source->kind == CF_SOURCE_READ)
        madvise((void *)source->bytes.at, source->bytes.size, MADV_NOHUGEPAGE);
    if (is_ours(source)) drop_what_is_not_lent(source);
    while (source->loan_count)
        cf_release(source->loans[--source->loan_count].tensor);
    cf_free(source->loans);
    source->loans = NULL;
}

/* It goes by the path, since the descriptor is closed. If that leads nowhere or to another file,
 * the mapping keeps the old one as it was. */
cf_status cf_source_check(const cf_onnx_source *source) {
    const struct stat *then = &source->opened;
    struct stat now;
    if (source->kind != CF_SOURCE_MAPPED || stat(source->path, &now) != 0 ||
        now.st_dev != then->st_dev || now.st_ino != then->st_ino || same_size_and_date(&now, then))
        return CF_OK;
    return cf_fail(CF_ERR_IO,
                   "%.400s has changed since the session mapped it: open the model again. "
                   "To replace a file that is in use, write a new one and rename it",
                   source->path);
}
