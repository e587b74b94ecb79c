#include "exec/x86/pages.h"

#include "core/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char forbidden_reason[] = "the host forbids executable memory";
static const char memory_reason[] = "there is no memory for its code";

static atomic_size_t mapped_bytes;
static atomic_bool forbidden; /* A host may log every refusal, so it is asked only once. */

static size_t whole_pages(size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (size + page - 1) / page * page;
}

static const uint8_t *map_copy(const uint8_t *bytes, size_t size, const char **declined) {
    *declined = memory_reason;
    if (cf_allocation_fails()) return NULL;
    void *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    memcpy(pages, bytes, size);
    if (mprotect(pages, size, PROT_READ | PROT_EXEC) == 0) {
        *declined = NULL;
        return pages;
    }
    if (errno != ENOMEM) {
        forbidden = true;
        *declined = forbidden_reason;
    }
    munmap(pages, size);
    return NULL;
}

const uint8_t *cf_x86_map(const uint8_t *bytes, size_t size, const char **declined) {
    size_t cost = whole_pages(size);
    const uint8_t *pages = NULL;
    if (atomic_fetch_add(&mapped_bytes, cost) + cost > CF_X86_CODE_BUDGET)
        *declined = "the budget for code memory is spent";
    else if (forbidden)
        *declined = forbidden_reason;
    else
        pages = map_copy(bytes, size, declined);
    if (!pages) mapped_bytes -= cost;
    return pages;
}

void cf_x86_unmap(const uint8_t *pages, size_t size) {
    munmap((void *)pages, size);
    mapped_bytes -= whole_pages(size);
}

size_t cf_x86_mapped_bytes(void) { return mapped_bytes; }

void cf_x86_name_for_perf(const uint8_t *code, size_t size, const char *name) {
    const char *wanted = secure_getenv("CASTFUSE_PERF_MAP");
    if (!wanted || strcmp(wanted, "1") != 0) return;
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%ld.map", (long)getpid());
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0) return;
    dprintf(file, "%" PRIxPTR " %zx %s\n", (uintptr_t)code, size, name);
    close(file);
}
