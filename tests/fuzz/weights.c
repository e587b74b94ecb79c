/* The fuzz targets of the readers of weight files. */
#include "tests/fuzz/targets.h"
#include "tests/fuzz/trial.h"

#include <string.h>

static void check_tensor(const cf_weights *weights, const char *name, const uint8_t *bytes,
                         size_t size) {
    cf_tensor *tensor = cf_weights_tensor(weights, name);
    const void *data;
    require(cf_data(tensor, &data) == CF_OK, "a listed tensor can be read");
    size_t offset = (uintptr_t)data - (uintptr_t)bytes;
    require(!cf_tensor_bytes(tensor) ||
                (offset <= size && cf_tensor_bytes(tensor) <= size - offset),
            "a tensor lies inside its file");
    const char *type = cf_weights_type(weights, name);
    if (strcmp(type, cf_dtype_name(cf_tensor_dtype(tensor))) != 0)
        tensor = cf_dequantize_packed(tensor, type);
    if (cf_tensor_status(tensor) == CF_ERR_LIMIT) return; /* Its blocks take further axes. */
    cf_dims got = cf_tensor_shape(tensor), stated = cf_weights_shape(weights, name);
    require(got.count == stated.count, "a tensor has the rank that its file states");
    for (int axis = 0; axis < got.count; axis++)
        require(got.at[axis] == stated.at[axis], "a tensor has the shape that its file states");
}

static bool read_weights(const uint8_t *bytes, size_t size) {
    trial own = start_trial(CF_EXECUTOR_PORTABLE);
    cf_weights *weights;
    bool valid = cf_weights_open_memory(own.device, bytes, size, NULL, NULL, &weights) == CF_OK;
    const char *name;
    for (size_t i = 0; (name = cf_weights_name(weights, i)); i++)
        check_tensor(weights, name, bytes, size);
    for (size_t i = 0; (name = cf_weights_key(weights, i)); i++) {
        cf_status status = cf_eval(cf_weights_metadata(weights, name));
        require(status == CF_OK || status == CF_ERR_UNSUPPORTED, "a listed key has a value");
    }
    cf_weights_close(weights);
    end_trial(own);
    return valid;
}

/* One entry reads both formats. Each target keeps to its own, so that it has a corpus of its own.
 */
static bool has_gguf_magic(const uint8_t *bytes, size_t size) {
    return size >= 4 && memcmp(bytes, "GGUF", 4) == 0;
}

bool fuzz_gguf(const uint8_t *bytes, size_t size) {
    return has_gguf_magic(bytes, size) && read_weights(bytes, size);
}

bool fuzz_safetensors(const uint8_t *bytes, size_t size) {
    return !has_gguf_magic(bytes, size) && read_weights(bytes, size);
}
