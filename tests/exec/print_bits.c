/* Prints a hash of each network's output, for scripts/test-aarch64 to compare between CPUs. Its
 * argument, if any, is the cf_cpu_feature bits that must be in use. */
#include "tests/support/networks.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static int fail(const char *why) {
    fprintf(stderr, "print_bits: %s\n", why);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    cf_device *device;
    if (cf_device_new(&device) != CF_OK) return fail(cf_last_error());
    if (argc > 1 && cf_device_get(device, CF_SETTING_CPU_FEATURES) != strtol(argv[1], NULL, 0))
        return fail("the CPU's features are not those given");
    for (int i = 0; i < TEST_NETWORKS; i++) {
        test_network network;
        if (test_network_open(device, i, &network) != CF_OK) return fail(cf_last_error());
        printf("%016" PRIx64 " %s\n", XXH64(network.output, network.output_bytes, 0), network.name);
        test_network_close(&network);
    }
    cf_device_release(device);
    return EXIT_SUCCESS;
}
