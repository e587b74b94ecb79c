/* The ONNX target. A model runs fused and compiled, then unfused and interpreted: the two must
 * agree. */
#include "cli/fail.h"
#include "core/integers.h"
#include "tests/fuzz/targets.h"
#include "tests/fuzz/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_INPUT_SIZE = 1 << 12, FREE_EXTENT = 3, MOST_QUESTIONS = 1024 };

/* Small whole numbers, which are valid as most indices and lengths. NULL if the port is too big. */
static cf_tensor *generate_input(cf_device *device, const cf_port *port) {
    cf_dtype dtype;
    cf_dims declared;
    if (!cf_port_dtype(port, &dtype)) dtype = CF_F32;
    if (!cf_port_shape(port, &declared)) declared = CF_NO_DIMS;
    int64_t shape[CF_MAX_RANK], size = 1;
    for (int axis = 0; axis < declared.count; axis++) {
        shape[axis] = declared.at[axis] < 0 ? FREE_EXTENT : declared.at[axis];
        if (__builtin_mul_overflow(size, shape[axis], &size) || size > MOST_INPUT_SIZE) return NULL;
    }
    uint8_t values[MOST_INPUT_SIZE];
    for (int64_t i = 0; i < size; i++)
        values[i] = (uint8_t)((i + 1) % 3);
    cf_dims dims = cf_dims_of(shape, declared.count);
    cf_tensor *input = cf_cast(cf_from_data(device, CF_U8, dims, values), dtype);
    cf_eval(input);
    return cf_port_is_sequence(port) ? cf_sequence(dtype, (cf_tensor *[]){input, input}, 2) : input;
}

/* A valid model may ask for years of work, so a run is cancelled when its budget is spent. One that
 * never asks, or goes on regardless, is a hang. */
typedef struct {
    int questions;
    clock_t deadline;
} budget;

static bool is_spent(void *context) {
    budget *left = context;
    return --left->questions < 0 || clock() > left->deadline;
}

typedef struct {
    cf_status status;
    uint64_t digest; /* Of the outputs' dtypes, shapes and values. */
} outcome;

static void digest_bytes(uint64_t *digest, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        *digest = (*digest ^ ((const uint8_t *)bytes)[i]) * 0x100000001B3;
}

/* All NaNs count as one, and so do all true bytes, since no more is promised. */
static void digest_tensor(uint64_t *digest, cf_tensor *tensor) {
    cf_dtype dtype = cf_tensor_dtype(tensor);
    cf_dims shape = cf_tensor_shape(tensor);
    digest_bytes(digest, &dtype, sizeof dtype);
    digest_bytes(digest, shape.at, (size_t)shape.count * sizeof *shape.at);
    if (cf_dtype_is_float(dtype)) tensor = cf_cast(tensor, CF_F64);
    if (dtype == CF_BOOL) tensor = cf_cast(tensor, CF_U8);
    const void *data;
    require(cf_data(tensor, &data) == CF_OK, "an output can be read");
    if (dtype == CF_STRING) {
        for (const cf_string *text = data; text < (cf_string *)data + cf_tensor_size(tensor);
             text++)
            digest_bytes(digest, text->data, text->size);
    } else if (cf_dtype_is_float(dtype)) {
        for (int64_t i = 0; i < cf_tensor_size(tensor); i++) {
            double value;
            memcpy(&value, (const char *)data + i * sizeof value, sizeof value);
            digest_bytes(digest, isnan(value) ? &(double){NAN} : &value, sizeof value);
        }
    } else {
        digest_bytes(digest, data, cf_tensor_bytes(tensor));
    }
}

static void digest_output(uint64_t *digest, cf_tensor *output) {
    if (!cf_tensor_is_sequence(output)) {
        digest_tensor(digest, output);
        return;
    }
    for (size_t i = 0; i < cf_sequence_length(output); i++)
        digest_tensor(digest, cf_sequence_item(output, i));
}

static outcome run_session(cf_session *session) {
    cf_device *device = cf_session_device(session);
    size_t input_count = cf_session_input_count(session);
    size_t output_count = cf_session_output_count(session);
    cf_tensor **inputs = cli_alloc(input_count + output_count, sizeof(cf_tensor *));
    cf_tensor **outputs = inputs + input_count;
    for (size_t i = 0; i < input_count; i++) {
        const cf_port *port = cf_session_input(session, i);
        if (cf_port_is_required(port) || cf_port_is_optional(port))
            inputs[i] = generate_input(device, port);
    }
    cf_run_options options = CF_RUN_OPTIONS_INIT;
    options.cancelled = is_spent;
    options.context = &(budget){MOST_QUESTIONS, clock() + CLOCKS_PER_SEC};
    outcome result = {cf_session_run(session, inputs, outputs, &options), 0};
    cf_device_set(device, CF_SETTING_MEMORY_LIMIT, INT32_MAX); /* Room for the outputs as f64. */
    for (size_t i = 0; result.status == CF_OK && i < output_count; i++)
        if (outputs[i]) digest_output(&result.digest, outputs[i]);
    free(inputs);
    return result;
}

static outcome run_model(const uint8_t *bytes, size_t size, bool optimised) {
    trial own = start_trial(optimised ? CF_EXECUTOR_NATIVE : CF_EXECUTOR_PORTABLE);
    cf_device_set(own.device, CF_SETTING_FUSION, optimised);
    cf_session *session = NULL;
    outcome result = {cf_session_open_memory(own.device, bytes, size, NULL, NULL, &session), 0};
    if (result.status == CF_OK) result = run_session(session);
    cf_session_close(session);
    end_trial(own);
    return result;
}

/* Time and memory are all that optimising may change. */
static bool ran_out(outcome result) {
    return result.status == CF_ERR_MEMORY || result.status == CF_ERR_LIMIT ||
           result.status == CF_ERR_CANCELLED;
}

static bool may_be_random(const uint8_t *bytes, size_t size) {
    static const char *const ops[] = {"Random", "Bernoulli", "Multinomial", "Dropout"};
    for (size_t i = 0; i < CF_COUNT(ops); i++)
        if (memmem(bytes, size, ops[i], strlen(ops[i]))) return true;
    return false;
}

bool fuzz_onnx(const uint8_t *bytes, size_t size) {
    outcome fast = run_model(bytes, size, true);
    if (fast.status == CF_ERR_FORMAT || ran_out(fast)) return false;
    outcome plain = run_model(bytes, size, false);
    if (!ran_out(plain) && !may_be_random(bytes, size)) {
        require((fast.status == CF_OK) == (plain.status == CF_OK), "optimising changes no error");
        require(fast.digest == plain.digest, "optimising changes no bit");
    }
    return fast.status == CF_OK;
}
