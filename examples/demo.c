/* A small mixed-precision model, written as a converter would leave it: each layer widens its f16
 * input and narrows its output. Shows what becomes of the casts, and times fusion on and off. */
#include <castfuse/castfuse.h>

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { ROWS = 4096, FEATURES = 256, CLASSES = 16, TIMED_RUNS = 30 };

typedef struct {
    cf_function *function;
    uint16_t scores[ROWS][CLASSES];
    double seconds;
} trial;

static cf_tensor *weight(cf_device *device, const char *name, cf_dims shape, uint64_t seed) {
    cf_tensor *values = cf_random_normal(device, CF_F16, shape, 0, 0.25, seed);
    /* As if it had been loaded. A failure shows again when the model is planned. */
    cf_eval(values);
    return cf_label(values, name);
}

static cf_tensor *record_model(cf_tensor *pixels) {
    cf_device *device = cf_tensor_device(pixels);
    cf_tensor *gain = weight(device, "gain", CF_DIMS(FEATURES), 1);
    cf_tensor *classes = weight(device, "classes", CF_DIMS(FEATURES, CLASSES), 2);

    cf_scope_label("decode");
    cf_tensor *x = cf_cast(cf_cast(pixels, CF_F32), CF_F16);
    cf_scope_label("centre");
    x = cf_cast(cf_sub(cf_mul(cf_cast(x, CF_F32), cf_float(1.0 / 128)), cf_float(1)), CF_F16);
    cf_scope_label("dropout"); /* It does nothing in inference, but its casts are still there. */
    x = cf_cast(cf_cast(x, CF_F32), CF_F16);
    cf_scope_label("gate");
    x = cf_cast(cf_relu(cf_mul(cf_cast(x, CF_F32), cf_cast(gain, CF_F32))), CF_F16);
    cf_scope_label("classify");
    return cf_cast(cf_matmul(cf_cast(x, CF_F32), cf_cast(classes, CF_F32)), CF_F16);
}

static cf_status plan_model(bool fusion, cf_function **function) {
    cf_device *device;
    cf_status status = cf_device_new(&device);
    if (status != CF_OK) return status;
    cf_device_set(device, CF_SETTING_FUSION, fusion);

    cf_scope *scope = cf_scope_open();
    cf_tensor *pixels = cf_label(cf_placeholder(device, CF_U8, CF_DIMS(ROWS, FEATURES)), "pixels");
    cf_tensor *scores = record_model(pixels);
    status = cf_function_new(&pixels, 1, &scores, 1, function);
    cf_scope_close(scope);
    cf_device_release(device);
    return status;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Keeps the best time of several runs, which is the one that other programs disturbed least. */
static cf_status run_trial(bool fusion, const void *pixels, trial *out) {
    cf_status status = plan_model(fusion, &out->function);
    void *scores = out->scores;
    for (int run = 0; run < TIMED_RUNS && status == CF_OK; run++) {
        double start = now();
        status = cf_function_run(out->function, &pixels, &scores);
        double seconds = now() - start;
        if (run == 0 || seconds < out->seconds) out->seconds = seconds;
    }
    return status;
}

/* Returns whether the two results have the same bits. */
static bool report(const char *dump, const trial *fused, const trial *unfused) {
    bool same = memcmp(fused->scores, unfused->scores, sizeof fused->scores) == 0;
    printf("%s\n", dump);
    printf("fusion off  %7.3f ms\n", unfused->seconds * 1e3);
    printf("fusion on   %7.3f ms, %.1f times as fast, with %s\n", fused->seconds * 1e3,
           unfused->seconds / fused->seconds, same ? "the same bits" : "DIFFERENT BITS");
    return same;
}

int main(void) {
    static uint8_t pixels[ROWS * FEATURES];
    static trial fused, unfused;
    for (uint32_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * 2654435761U >> 24);

    char *dump = NULL;
    cf_dump_options options = CF_DUMP_OPTIONS_INIT;
    options.title = "A small mixed-precision classifier";
    bool ran = run_trial(false, pixels, &unfused) == CF_OK &&
               run_trial(true, pixels, &fused) == CF_OK &&
               cf_function_dump(fused.function, NULL, &options, &dump) == CF_OK;
    if (!ran) fprintf(stderr, "%s\n", cf_last_error());
    bool passed = ran && report(dump, &fused, &unfused);

    cf_free(dump);
    cf_function_release(fused.function);
    cf_function_release(unfused.function);
    return passed ? 0 : 1;
}
