#include "core/pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

/* Huge pages make the first touch ten times cheaper. They need an aligned start. */
void *cf_pages_map(size_t bytes, int flags) {
    bytes += -bytes % page_bytes();
    size_t slack = bytes >= CF_HUGE_PAGE ? CF_HUGE_PAGE : 0;
    char *start = mmap(NULL, bytes + slack, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (!slack) return start;
    size_t head = -(uintptr_t)start % CF_HUGE_PAGE;
    if (head) munmap(start, head);
    munmap(start + head + bytes, slack - head);
    madvise(start + head, bytes, MADV_HUGEPAGE);
    return start + head;
}

/* Left to choose the place, the kernel might split the huge pages. A failure may have unmapped the
 * new place, which another thread could then take, so that is left alone. */
void *cf_pages_grow(void *start, size_t bytes, size_t new_bytes) {
    void *place = cf_pages_map(new_bytes, 0);
    if (place && mremap(start, bytes, new_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place)
        return place;
    munmap(start, bytes);
    return NULL;
}

void cf_pages_drop(const void *start, size_t bytes) {
    size_t page = page_bytes(), head = -(uintptr_t)start % page;
    if (bytes < head + page) return;
    char *first = (char *)start + head;
    bytes = (bytes - head) / page * page;
    /* This splits a huge page that the range covers in part. Left whole, it would stop counting as
     * resident, yet stay allocated until the system ran short. */
    madvise(first, bytes, MADV_COLD);
    madvise(first, bytes, MADV_DONTNEED);
}
