#include "tests/fuzz/targets.h"

#include "castfuse/castfuse.h"
#include "cli/files.h"
#include "cli/npy.h"
#include "gate/baseline.h"
#include "gate/compare.h"
#include "gate/render.h"
#include "tests/fuzz/trial.h"

#include <stdlib.h>
#include <string.h>

/* The input's length picks the executor, so that mutations reach both. */
static cf_executor executor_for(size_t size) {
    return size % 2 ? CF_EXECUTOR_PORTABLE : CF_EXECUTOR_NATIVE;
}

/* As cli_read_file gives a file: with a NUL after it. */
static cli_blob as_file(const uint8_t *bytes, size_t size) {
    return (cli_blob){memcpy(cli_alloc(size + 1, 1), bytes, size), size};
}

bool fuzz_npy(const uint8_t *bytes, size_t size) {
    const cf_dtype *expectations[] = {NULL, &(cf_dtype){CF_BF16}, &(cf_dtype){CF_I4}};
    trial own = start_trial(executor_for(size));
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
    trial own = start_trial(executor_for(size));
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
    cf_bench_options options = CF_BENCH_OPTIONS_INIT;
    json_t *report = json_deep_copy(baseline);
    require(cf_compare_report(report, NULL, &options) == CF_OK, "rows can be paired");
    require(cf_compare_report(report, baseline, &options) == CF_OK, "a baseline has its own rows");
    cf_free(cf_render_table(report, false));
    cf_free(cf_render_table(report, true));
    json_decref(report);
}

bool fuzz_baseline(const uint8_t *bytes, size_t size) {
    cli_blob file = as_file(bytes, size);
    json_t *baseline = cf_baseline_parse(file.bytes, file.size, "baseline.json");
    free(file.bytes);
    if (!baseline) return false;
    compare_and_render(baseline);
    json_decref(baseline);
    return true;
}
