/* The bound on ops that record their steps one by one: recurrent layers and determinants. */
#ifndef CF_CORE_UNROLLING_H
#define CF_CORE_UNROLLING_H

#include "castfuse/device.h"

/* Fails past the limit of steps, or if their nodes would pass the device's memory limit on top of
 * *bytes. Otherwise adds them to it. */
cf_status cf_count_unrolled(const cf_device *device, int64_t steps, size_t *bytes);

#endif
