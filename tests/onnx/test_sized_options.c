/* Callers that were built with another release's options structs. */
#include "castfuse/drift.h"
#include "castfuse/dump.h"
#include "core/sized.h"
#include "tests/onnx/models.h"

/* As release 0.1.0 declared them. These never change: a release that adds a field adds a copy. */
typedef struct {
    size_t size;
    const char *format, *node, *title, *note;
    double profile_seconds;
    bool ir, assembly, color;
    bool (*cancelled)(void *context);
    void *context;
} first_dump_options;

typedef struct {
    size_t size;
    cf_dtype as_dtype;
    double tolerance;
    size_t top;
    bool (*cancelled)(void *context);
    void *context;
} first_drift_options;

static cf_device *device;
static cf_session *session;
static cf_scope *scope;
static cf_tensor *inputs[2];

static void open_model(void) {
    static const float x[WIDTH] = {1, 2, 3, 4, 5, 40000}; /* Doubled, it is too large for f16. */
    static const int64_t n = 2;
    static message model; /* The session borrows its bytes. */
    model = test_models[0].write();
    device = test_device(0);
    ck_assert_ok(cf_session_open_memory(device, model.bytes, model.size, NULL, NULL, &session));
    scope = cf_scope_open();
    inputs[0] = cf_from_data(device, CF_F32, CF_DIMS(1, WIDTH), x);
    inputs[1] = cf_from_data(device, CF_I64, CF_NO_DIMS, &n);
}

static void close_model(void) {
    cf_scope_close(scope);
    cf_session_close(session);
    cf_device_release(device);
}

/* The struct, followed by bytes that would make any later field nonsense. */
static const void *before_rubbish(const void *options, size_t size) {
    static _Alignas(max_align_t) char room[1024];
    return memcpy(memset(room, 0xff, sizeof room), options, size);
}

static cf_status dump(bool of_session, const first_dump_options *options, char **text) {
    const cf_dump_options *given = before_rubbish(options, sizeof *options);
    cf_tensor *negated = cf_neg(inputs[0]);
    return of_session ? cf_session_dump(session, inputs, given, text)
                      : cf_dump(&negated, 1, given, text);
}

START_TEST(a_dump_takes_the_first_releases_options) {
    first_dump_options options = {.size = sizeof options, .format = "json", .title = "Early"};
    char *text;
    ck_assert_ok(dump(_i, &options, &text));
    ck_assert(text[0] == '{' && strstr(text, "Early"));
    cf_free(text);
    options.size -= sizeof options.context;
    ck_assert_int_eq(dump(_i, &options, &text), CF_ERR_ARGUMENT);
}
END_TEST

START_TEST(drift_takes_the_first_releases_options) {
    first_drift_options options = {sizeof options, CF_F16, 0.05, 10, NULL, NULL};
    cf_drift *report;
    ck_assert_ok(
        cf_session_drift(session, inputs, before_rubbish(&options, sizeof options), &report));
    ck_assert_uint_gt(cf_drift_finding_count(report), 0);
    cf_drift_free(report);
    options.size -= sizeof options.context;
    ck_assert_int_eq(
        cf_session_drift(session, inputs, before_rubbish(&options, sizeof options), &report),
        CF_ERR_ARGUMENT);
}
END_TEST

/* The library's side of it, with a struct that has grown already. */
START_TEST(a_field_that_the_caller_lacks_keeps_its_default) {
    struct grown {
        size_t size, first, added;
    } own = {sizeof own, 1, 2};
    const size_t early[2] = {sizeof early, 7}, later[4] = {sizeof later, 8, 9, 10};
    const size_t first_size = CF_SIZE_THROUGH(struct grown, first);
    ck_assert(cf_read_sized(&own, before_rubbish(early, sizeof early), first_size));
    ck_assert(own.size == sizeof own && own.first == 7 && own.added == 2);
    ck_assert(cf_read_sized(&own, later, first_size));
    ck_assert(own.size == sizeof own && own.first == 8 && own.added == 9);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("sized options", &tests);
    tcase_add_checked_fixture(tests, open_model, close_model);
    tcase_add_loop_test(tests, a_dump_takes_the_first_releases_options, 0, 2);
    tcase_add_test(tests, drift_takes_the_first_releases_options);
    tcase_add_test(tests, a_field_that_the_caller_lacks_keeps_its_default);
    return suite;
}
