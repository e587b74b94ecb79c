#include "onnx/file_reader.h"

#include "core/integers.h"
#include "core/pages.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A piece is still in the second-level cache when it is hashed. A thread takes a huge page of them
 * at a time, or two would wait for the same fault. More threads than this only wait for memory. */
enum { PIECE = 128 << 10, MOST_READERS = 8 };

typedef struct {
    int file;
    uint8_t *image;
    size_t end;
    atomic_size_t next;
    atomic_uint_least64_t digest;
    atomic_int error;
} reading;

static size_t piece_at(size_t offset, size_t end) {
    return end - offset < PIECE ? end - offset : PIECE;
}

static uint64_t hash_piece(const uint8_t *image, size_t offset, size_t end) {
    return XXH3_64bits_withSeed(image + offset, piece_at(offset, end), offset);
}

static int read_piece(const reading *job, size_t offset) {
    for (size_t end = offset + piece_at(offset, job->end); offset < end;) {
        ssize_t got = pread(job->file, job->image + offset, end - offset, (off_t)offset);
        if (got == 0) return ENODATA;
        if (got < 0 && errno != EINTR) return errno;
        if (got > 0) offset += (size_t)got;
    }
    return 0;
}

static void *read_pages(void *shared) {
    reading *job = shared;
    for (size_t first; (first = atomic_fetch_add(&job->next, CF_HUGE_PAGE)) < job->end;) {
        for (size_t at = first; at < first + CF_HUGE_PAGE && at < job->end; at += PIECE) {
            int error = read_piece(job, at);
            if (error) job->error = error;
            if (job->error) return NULL;
            job->digest += hash_piece(job->image, at, job->end);
        }
    }
    return NULL;
}

/* The threads are not OpenMP's, because they block on the disk and end with the read. One that
 * cannot be started is done without. */
int cf_read_range(int file, uint8_t *image, size_t offset, size_t size, int threads,
                  uint64_t *digest) {
    reading job = {.file = file, .image = image, .end = offset + size, .next = offset};
    int64_t wanted = cf_min64(cf_min64(threads, MOST_READERS), (int64_t)(size / CF_HUGE_PAGE)) - 1;
    pthread_t helpers[MOST_READERS];
    int started = 0;
    while (started < wanted && pthread_create(&helpers[started], NULL, read_pages, &job) == 0)
        started++;
    read_pages(&job);
    while (started)
        pthread_join(helpers[--started], NULL);
    *digest += job.digest;
    return job.error;
}

uint64_t cf_digest_of(cf_bytes content) {
    uint64_t digest = 0;
    for (size_t at = 0; at < content.size; at += PIECE)
        digest += hash_piece(content.at, at, content.size);
    return digest;
}
