/* Executable memory. Each kernel has pages of its own, which are written first and only then made
 * executable, so no running code ever changes and no lock is needed. */
#ifndef CF_EXEC_X86_PAGES_H
#define CF_EXEC_X86_PAGES_H

#include "castfuse/base.h"

/* The most that all kernels together may hold. */
enum { CF_X86_CODE_BUDGET = 128 << 20 };

/* An executable copy of the bytes; or NULL, with a static reason in words. */
const uint8_t *cf_x86_map(const uint8_t *bytes, size_t size, const char **declined);
void cf_x86_unmap(const uint8_t *pages, size_t size);

size_t cf_x86_mapped_bytes(void);

/* With CASTFUSE_PERF_MAP=1, adds the code to /tmp/perf-PID.map, where perf looks for names. */
void cf_x86_name_for_perf(const uint8_t *code, size_t size, const char *name);

#endif
