/* A device's settings, and its count of the memory in use. */
#ifndef CF_CORE_DEVICE_H
#define CF_CORE_DEVICE_H

#include "castfuse/device.h"

#include <stdatomic.h>

enum { CF_MAX_THREADS = 256 };

/* What a plan depends on. Plan caches hash these bytes, so there is no padding. */
typedef struct {
    int16_t threads;
    uint8_t spinning;
    uint8_t cpu_features; /* The optional instructions that may be used. */
    uint8_t fusion;
    uint8_t executor;  /* cf_executor */
    uint8_t isa;       /* cf_isa, no higher than the CPU's. */
    uint8_t precision; /* cf_precision */
} cf_settings;

struct cf_device {
    atomic_int_least64_t refs;
    cf_settings settings;
    uint8_t model_precision; /* That of nodes that come from a model. */
    /* An f16 result has overflowed under headroom, so later runs are likely to as well. */
    atomic_bool needs_headroom;
    bool strict_dtypes, map_files;
    uint8_t isa_ceiling, allowed_features; /* As they were asked for. */
    int64_t memory_limit;
    atomic_int_least64_t memory_used;
    char *dump_folder; /* CASTFUSE_DUMP, or NULL. */
};

#endif
