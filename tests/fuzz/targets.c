#include "tests/fuzz/targets.h"

#include "castfuse/castfuse.h"
#include "cli/harness/baseline.h"
#include "cli/harness/compare.h"
#include "cli/harness/render.h"
#include "cli/npy.h"
#include "core/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MEMORY_LIMIT = 1 << 20, MOST_INPUT_SIZE = 1 << 12, MOST_TURNS = 32, FREE_EXTENT = 3 };

static void require(bool holds, const char *promise) {
    if (holds) return;
    fprintf(stderr, "Broken: %s. The last error: %s\n", promise, cf_last_error());
    abort();
}

typedef struct {
    cf_device *device;
    cf_scope *scope;
} trial;

/* The input's length picks the executor, so that mutations reach both. */
static trial start_trial(size_t size) {
    cf_device *device;
    require(cf_device_new(&device) == CF_OK, "a device can be made");
    cf_device_set(device, CF_SETTING_THREADS, 1);
    cf_device_set(device, CF_SETTING_MEMORY_LIMIT, MEMORY_LIMIT);
    cf_device_set(device, CF_SETTING_EXECUTOR,
                  size % 2 ? CF_EXECUTOR_PORTABLE : CF_EXECUTOR_NATIVE);
    return (trial){device, cf_scope_open()};
}

static void end_trial(trial ended) {
    cf_scope_close(ended.scope);
    require(ended.device->refs == 1, "no tensor outlives its scope");
    require(ended.device->memory_used == 0, "all memory returns to the device");
    cf_device_release(ended.device);
}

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

static bool has_turned_enough(void *turns) { return ++*(int *)turns > MOST_TURNS; }

static bool run_session(cf_session *session) {
    size_t count = cf_session_input_count(session);
    cf_tensor **inputs = cli_alloc(count + cf_session_output_count(session), sizeof(cf_tensor *));
    for (size_t i = 0; i < count; i++) {
        const cf_port *port = cf_session_input(session, i);
        if (cf_port_is_required(port) || cf_port_is_optional(port))
            inputs[i] = generate_input(cf_session_device(session), port);
    }
    int turns = 0;
    cf_run_options options = CF_RUN_OPTIONS_INIT;
    options.cancelled = has_turned_enough;
    options.context = &turns;
    cf_status status = cf_session_run(session, inputs, inputs + count, &options);
    free(inputs);
    return status == CF_OK;
}

bool fuzz_onnx(const uint8_t *bytes, size_t size) {
    trial own = start_trial(size);
    cf_session *session = NULL;
    bool ran = cf_session_open_memory(own.device, bytes, size, NULL, NULL, &session) == CF_OK &&
               run_session(session);
    cf_session_close(session);
    end_trial(own);
    return ran;
}

/* As cli_read_file gives a file: with a NUL after it. */
static cli_blob as_file(const uint8_t *bytes, size_t size) {
    return (cli_blob){memcpy(cli_alloc(size + 1, 1), bytes, size), size};
}

bool fuzz_npy(const uint8_t *bytes, size_t size) {
    const cf_dtype *expectations[] = {NULL, &(cf_dtype){CF_BF16}, &(cf_dtype){CF_I4}};
    trial own = start_trial(size);
    cli_blob file = as_file(bytes, size);
    bool read = false;
    for (size_t i = 0; i < CLI_COUNT(expectations); i++) {
        cf_tensor *tensor;
        if (npy_decode(own.device, file.bytes, file.size, expectations[i], &tensor))
            read |= cf_eval(tensor) == CF_OK;
    }
    end_trial(own);
    free(file.bytes);
    return read;
}

static void require_round_trip(cf_tensor *number) {
    cf_tensor *text = cf_cast(number, CF_STRING);
    cf_tensor *again = cf_cast(cf_cast(text, cf_tensor_dtype(number)), CF_STRING);
    cf_string first, second;
    require(cf_read(text, &first, sizeof first) == CF_OK, "a number can be written");
    require(cf_read(again, &second, sizeof second) == CF_OK, "a written number can be read");
    require(first.size == second.size && memcmp(first.data, second.data, first.size) == 0,
            "a written number reads back as itself");
}

bool fuzz_strings(const uint8_t *bytes, size_t size) {
    trial own = start_trial(size);
    cf_string string = {(const char *)bytes, size};
    cf_tensor *text = cf_from_data(own.device, CF_STRING, CF_NO_DIMS, &string);
    for (cf_dtype to = CF_BOOL; to < CF_STRING; to++) {
        cf_tensor *number = cf_cast_with(text, to, (cf_cast_mode)(size % (CF_CAST_CHECKED + 1)));
        if (cf_eval(number) == CF_OK) require_round_trip(number);
    }
    bool is_number = cf_eval(cf_cast(text, CF_F64)) == CF_OK;
    end_trial(own);
    return is_number;
}

static void compare_and_render(const json_t *baseline) {
    const double threshold = 0.05;
    json_t *report = json_deep_copy(baseline);
    require(compare_with_baseline(report, baseline, threshold), "a baseline has its own rows");
    compare_summarise(report, threshold);
    free(render_report(report, false));
    free(render_report(report, true));
    json_decref(report);
}

bool fuzz_baseline(const uint8_t *bytes, size_t size) {
    cli_blob file = as_file(bytes, size);
    json_t *baseline = baseline_parse(file);
    free(file.bytes);
    if (!baseline) return false;
    compare_and_render(baseline);
    json_decref(baseline);
    return true;
}
