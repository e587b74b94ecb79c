/* What the process's control group allows it, in the layout of either version. A limit on any
 * ancestor binds too. */
#ifndef CF_CORE_CGROUP_H
#define CF_CORE_CGROUP_H

#include <stdint.h>

enum { CF_CGROUP_MOST_MOUNTS = 16, CF_CGROUP_PATH_BYTES = 1024 };

typedef struct {
    char controllers[128];             /* Such as "rw,cpuacct,cpu"; empty in the second version. */
    char group[CF_CGROUP_PATH_BYTES];  /* The group at the top of the mount. */
    char folder[CF_CGROUP_PATH_BYTES]; /* Where it is mounted. */
} cf_cgroup_mount;

typedef struct {
    const char *root;
    int count;
    cf_cgroup_mount at[CF_CGROUP_MOST_MOUNTS];
} cf_cgroup_mounts;

/* Finds the hierarchies that can limit CPUs or memory. `root` is where /proc and the mounts are
 * found: "" outside tests. It is borrowed. */
void cf_cgroup_find_mounts(const char *root, cf_cgroup_mounts *mounts);

/* Each gives INT64_MAX where there is no limit. */
int64_t cf_cgroup_cores(const cf_cgroup_mounts *mounts);
int64_t cf_cgroup_memory_bytes(const cf_cgroup_mounts *mounts);

#endif
