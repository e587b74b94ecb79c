/* What the process's control group allows it, in the layout of either version. A limit on any
 * ancestor binds too. `root` is where /proc and /sys are found: "" outside tests. */
#ifndef CF_CORE_CGROUP_H
#define CF_CORE_CGROUP_H

#include <stdint.h>

/* Each gives INT64_MAX where there is no limit. */
int64_t cf_cgroup_cores(const char *root);
int64_t cf_cgroup_memory_bytes(const char *root);

#endif
