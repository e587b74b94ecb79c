/* Small networks with seeded weights, which between them reach every kind of step. */
#ifndef CF_TESTS_SUPPORT_NETWORKS_H
#define CF_TESTS_SUPPORT_NETWORKS_H

#include "castfuse/castfuse.h"

enum { TEST_NETWORKS = 14 };

/* A function of one input and one output, with memory for both. */
typedef struct {
    const char *name;
    cf_function *function;
    void *input, *output;
    size_t output_bytes;
} test_network;

/* It has been run often enough to pack its weights. On failure there is nothing to free. */
cf_status test_network_open(cf_device *device, int index, test_network *network);
cf_status test_network_run(const test_network *network);
void test_network_close(test_network *network);

#endif
