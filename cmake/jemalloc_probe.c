/* Exits with 0 if the jemalloc named is safe in a plug-in: dlopen must accept it, which it does not
 * when its thread-local data is static, and it must leave the name malloc to the host. */
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library) return EXIT_FAILURE;
    void *host_malloc = dlsym(dlopen(NULL, RTLD_NOW), "malloc");
    return dlsym(library, "malloc") == host_malloc ? EXIT_SUCCESS : EXIT_FAILURE;
}
