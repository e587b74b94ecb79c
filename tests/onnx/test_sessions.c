/* Sessions from C: failing allocations, threads, cancelling, plans and who owns what. */
#include "core/device.h"
#include "core/integers.h"
#include "core/memory.h"
#include "onnx/plans.h"
#include "tests/onnx/models.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PLANNED, LOOPING };

static void count_call(void *count) { ++*(int *)count; }

static cf_session *open_model(const message *model) {
    cf_device *device = test_device(0);
    cf_session *session;
    ck_assert_ok(cf_session_open_memory(device, model->bytes, model->size, NULL, NULL, &session));
    cf_device_release(device);
    return session;
}

/* Every tensor holds a reference to its device, so the counts show a leak without a sanitizer. */
START_TEST(any_allocation_may_fail) {
    const struct test_model *model = &test_models[_i];
    message bytes = model->write();
    cf_device *device = test_device(0);
    int failures = 0;
    for (int64_t nth = 1, unreached = 0; unreached == 0; nth++) {
        int releases = 0;
        cf_session *session;
        cf_fail_allocation(nth);
        cf_status status = cf_session_open_memory(device, bytes.bytes, bytes.size, count_call,
                                                  &releases, &session);
        for (int run = 0; run < 2 && status == CF_OK; run++)
            status = run_and_compare(session, model, 3, 2, NULL);
        unreached = cf_fail_allocation(0);
        ck_assert_msg(status == CF_OK || (status == CF_ERR_MEMORY && unreached == 0),
                      "allocation %d: status %d, %s", (int)nth, status, cf_last_error());
        failures += status != CF_OK;
        if (session) ck_assert_ok(run_and_compare(session, model, 3, 2, NULL));
        cf_session_close(session);
        ck_assert_int_eq(releases, 1);
        ck_assert_int_eq(device->refs, 1);
        ck_assert_int_eq(device->memory_used, 0);
    }
    ck_assert_int_gt(failures, 20);
    cf_device_release(device);
}
END_TEST

typedef struct {
    pthread_t thread;
    cf_session *session;
    const struct test_model *model;
    int index;
    cf_status status;
} caller;

static void *run_many_shapes(void *context) {
    caller *own = context;
    for (int i = 0; i < 100 && own->status == CF_OK; i++)
        own->status =
            run_and_compare(own->session, own->model, 1 + (i + own->index) % 23, 1 + i % 3, NULL);
    return NULL;
}

START_TEST(threads_share_a_session) {
    message bytes = test_models[_i].write();
    cf_session *session = open_model(&bytes);
    caller callers[8];
    for (int i = 0; i < (int)CF_COUNT(callers); i++) {
        callers[i] = (caller){.session = session, .model = &test_models[_i], .index = i};
        ck_assert_int_eq(pthread_create(&callers[i].thread, NULL, run_many_shapes, &callers[i]), 0);
    }
    for (size_t i = 0; i < CF_COUNT(callers); i++) {
        pthread_join(callers[i].thread, NULL);
        ck_assert_int_eq(callers[i].status, CF_OK);
    }
    cf_session_close(session);
}
END_TEST

static bool count_down(void *left) { return --*(int *)left == 0; }

/* The callback says so only once, wherever that falls. */
START_TEST(a_run_is_cancelled_and_the_next_is_right) {
    message bytes = looping_model();
    cf_session *session = open_model(&bytes);
    for (int nth = 1; nth < 600; nth += 1 + nth / 4) {
        int left = nth;
        cf_run_options options = CF_RUN_OPTIONS_INIT;
        options.cancelled = count_down;
        options.context = &left;
        ck_assert_int_eq(run_and_compare(session, &test_models[LOOPING], 1, INT64_MAX, &options),
                         CF_ERR_CANCELLED);
        ck_assert_int_eq(left, 0);
        ck_assert_ok(run_and_compare(session, &test_models[LOOPING], 1, 4, NULL));
        ck_assert_int_eq(left, 0);
    }
    cf_session_close(session);
}
END_TEST

START_TEST(options_of_any_later_size_are_taken) {
    message bytes = planned_model();
    cf_session *session = open_model(&bytes);
    struct {
        cf_run_options known;
        int64_t added;
    } later = {CF_RUN_OPTIONS_INIT, 0};
    later.known.size = sizeof later;
    ck_assert_ok(run_and_compare(session, &test_models[PLANNED], 1, 1, &later.known));
    later.known.size = 0;
    ck_assert_int_eq(run_and_compare(session, &test_models[PLANNED], 1, 1, &later.known),
                     CF_ERR_ARGUMENT);
    cf_session_close(session);
}
END_TEST

START_TEST(a_port_past_the_end_has_nothing_to_tell) {
    const cf_port *port = cf_session_input(NULL, 0);
    ck_assert(!cf_port_name(port) && !cf_port_type(port) && !cf_port_symbol(port, 0));
    ck_assert(!cf_port_dtype(port, NULL) && !cf_port_shape(port, NULL));
    ck_assert(!cf_port_is_required(port) && !cf_port_is_sequence(port) &&
              !cf_port_is_optional(port));
}
END_TEST

START_TEST(appending_leaves_each_shorter_sequence_as_it_was) {
    enum { FIRST = 3, ITEMS = 200 };
    cf_device *device = test_device(0);
    cf_scope *scope = cf_scope_open();
    cf_tensor *items[ITEMS], *sequences[ITEMS + 1];
    for (int i = 0; i < ITEMS; i++)
        items[i] = cf_zeros(device, CF_F32, CF_DIMS(i));
    sequences[FIRST] = cf_sequence(CF_F32, items, FIRST);
    for (int i = FIRST; i < ITEMS; i++)
        sequences[i + 1] = cf_sequence_append(sequences[i], items[i]);
    for (size_t length = FIRST; length <= ITEMS; length++) {
        size_t right = 0;
        while (right < length && cf_sequence_item(sequences[length], right) == items[right])
            right++;
        ck_assert_uint_eq(right, length);
        ck_assert_uint_eq(cf_sequence_length(sequences[length]), length);
        ck_assert_ptr_null(cf_sequence_item(sequences[length], length));
    }
    cf_tensor *mixed = cf_sequence_append(sequences[ITEMS], cf_zeros(device, CF_I8, CF_NO_DIMS));
    ck_assert_int_eq(cf_tensor_status(cf_sequence_append(mixed, items[0])), CF_ERR_DTYPE);
    ck_assert_int_eq(cf_tensor_status(cf_sequence_append(items[0], items[0])), CF_ERR_ARGUMENT);
    cf_scope_close(scope);
    ck_assert_int_eq(device->refs, 1);
    cf_device_release(device);
}
END_TEST

static void put_entry(message *tensor, const char *key, const char *value) {
    message entry = {0};
    put_names(&entry, ENTRY_KEY, key);
    put_names(&entry, ENTRY_VALUE, value);
    put(tensor, TENSOR_EXTERNAL_DATA, entry);
}

static void write_file(const char *path, const void *bytes, size_t size, off_t padded_size) {
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    ck_assert_int_eq(truncate(path, padded_size), 0);
}

/* The model's file is read, and its external data is mapped. */
START_TEST(any_allocation_may_fail_while_files_are_opened) {
    static const float two = 2;
    message weight = {0}, graph = {0};
    put_names(&weight, TENSOR_NAME, "w");
    put_int(&weight, TENSOR_DATA_TYPE, FLOAT);
    put_int(&weight, TENSOR_LOCATION, 1);
    put_entry(&weight, "location", "w.bin");
    put(&graph, GRAPH_INITIALIZER, weight);
    put(&graph, GRAPH_NODE, node("Mul", "x w", "y"));
    message bytes = model_of(graph);
    char folder[] = "/tmp/castfuse-XXXXXX", model[64], data[64];
    ck_assert_ptr_nonnull(mkdtemp(folder));
    snprintf(model, sizeof model, "%s/model.onnx", folder);
    snprintf(data, sizeof data, "%s/w.bin", folder);
    write_file(model, bytes.bytes, bytes.size, (off_t)bytes.size);
    write_file(data, &two, sizeof two, 2 << 20);

    cf_device *device = test_device(0);
    for (int64_t nth = 1, unreached = 0; unreached == 0; nth++) {
        cf_session *session;
        cf_fail_allocation(nth);
        cf_status status = cf_session_open(device, model, &session);
        unreached = cf_fail_allocation(0);
        ck_assert(status == CF_OK || (status == CF_ERR_MEMORY && unreached == 0));
        if (session) ck_assert_ok(run_and_compare(session, &test_models[PLANNED], 1, 0, NULL));
        cf_session_close(session);
        ck_assert_int_eq(device->refs, 1);
    }
    cf_device_release(device);
    ck_assert(remove(model) == 0 && remove(data) == 0 && remove(folder) == 0);
}
END_TEST

/* Retained, so that a later plan cannot have the same address. */
static cf_function *plan_for(cf_session *session, int64_t rows) {
    cf_device *device = cf_session_device(session);
    cf_scope *scope = cf_scope_open();
    cf_tensor *inputs[] = {cf_zeros(device, CF_F32, CF_DIMS(rows, WIDTH)),
                           cf_zeros(device, CF_I64, CF_NO_DIMS)};
    cf_function *plan;
    ck_assert_ok(cf_find_plan(session, inputs, &(cf_run_options)CF_RUN_OPTIONS_INIT, &plan));
    cf_scope_close(scope);
    return plan;
}

static bool is_kept_past_other_shapes(cf_session *session, int64_t rows, int uses) {
    for (int i = 1; i < uses; i++)
        cf_function_release(plan_for(session, rows));
    cf_function *before = plan_for(session, rows);
    for (int other = 1; other <= 20; other++)
        cf_function_release(plan_for(session, 100 * rows + other));
    cf_function *after = plan_for(session, rows);
    bool kept = before == after;
    cf_function_release(before);
    cf_function_release(after);
    return kept;
}

START_TEST(one_plan_serves_a_donated_cache_at_every_length) {
    enum { ROWS = 4 };
    message graph = {0}, model = {0}, opset = {0};
    message attend = node("GroupQueryAttention", "x x x k v last total", "y next_k next_v");
    put_names(&attend, NODE_DOMAIN, "com.microsoft");
    put(&graph, GRAPH_NODE, with_int(with_int(attend, "num_heads", 1), "kv_num_heads", 1));
    static const char *const ports[] = {"x", "k", "v", "last", "total", "y", "next_k", "next_v"};
    for (int i = 0; i < 8; i++)
        put_port(&graph, i < 5 ? GRAPH_INPUT : GRAPH_OUTPUT, ports[i]);
    put_names(&opset, OPSET_DOMAIN, "com.microsoft");
    put_int(&opset, OPSET_VERSION, 1);
    put(&model, MODEL_OPSET, opset);
    put(&model, MODEL_GRAPH, graph);
    cf_session *session = open_model(&model);
    cf_device *device = cf_session_device(session);
    cf_scope *scope = cf_scope_open();
    float caches[2][ROWS] = {{0}};
    cf_tensor *in[5], *out[3];
    for (int i = 0; i < 2; i++)
        in[1 + i] = cf_borrow(device, CF_F32, CF_DIMS(1, 1, ROWS, 1), caches[i], 0, NULL, NULL);
    cf_run_options options = CF_RUN_OPTIONS_INIT;
    options.takes_over = (const int[]){-1, 1, 2};
    cf_function *plans[ROWS];
    for (int32_t row = 0; row < ROWS; row++) {
        in[0] = cf_from_data(device, CF_F32, CF_DIMS(1, 1, 1), &(float){row + 1});
        in[3] = cf_from_data(device, CF_I32, CF_DIMS(1), &row);
        in[4] = cf_from_data(device, CF_I32, CF_NO_DIMS, &(int32_t){row + 1});
        ck_assert_ok(cf_session_run(session, in, out, &options));
        ck_assert(out[1] == in[1] && caches[0][row] == row + 1 && caches[1][0] == 1);
        ck_assert_ok(cf_find_plan(session, in, &options, &plans[row]));
        ck_assert_ptr_eq(plans[row], plans[0]);
    }
    ck_assert_int_eq(cf_function_updated_input(plans[0], 2), 2);
    ck_assert_int_eq(cf_session_record(session, in, out, &options), CF_ERR_ARGUMENT);
    static const int refused[][3] = {{1, -1, -1}, {-1, 1, 1}, {-1, 5, -1}};
    for (int i = 0; i < 3; i++) {
        options.takes_over = refused[i];
        ck_assert_int_eq(cf_session_run(session, in, out, &options), CF_ERR_ARGUMENT);
    }
    for (int row = 0; row < ROWS; row++)
        cf_function_release(plans[row]);
    cf_scope_close(scope);
    cf_session_close(session);
}
END_TEST

START_TEST(only_shapes_that_come_again_are_kept) {
    message bytes = planned_model();
    cf_session *session = open_model(&bytes);
    ck_assert(is_kept_past_other_shapes(session, 1, 2));
    ck_assert(!is_kept_past_other_shapes(session, 2, 1));
    ck_assert(is_kept_past_other_shapes(session, 2, 1));
    cf_session_close(session);
}
END_TEST

START_TEST(shape_arithmetic_and_constants_record_nothing) {
    message bytes = planned_model();
    cf_session *session = open_model(&bytes);
    cf_device *device = cf_session_device(session);
    cf_scope *scope = cf_scope_open();
    cf_tensor *inputs[] = {cf_zeros(device, CF_F32, CF_DIMS(5, WIDTH)),
                           cf_zeros(device, CF_I64, CF_NO_DIMS)};
    cf_recorder recorder = {.model = &session->model};
    cf_function *plan;
    ck_assert_ok(cf_session_plan(session, &recorder, inputs, &plan));
    ck_assert_uint_eq(recorder.recorded_nodes, 5); /* Of 7: not Shape, nor the weight's Cast. */
    cf_function_release(plan);
    cf_scope_close(scope);
    cf_session_close(session);
}
END_TEST

START_TEST(a_recorded_model_keeps_its_weights_alive) {
    message bytes = planned_model();
    cf_device *device = test_device(0);
    cf_session *session;
    int releases = 0;
    ck_assert_ok(
        cf_session_open_memory(device, bytes.bytes, bytes.size, count_call, &releases, &session));
    cf_scope *scope = cf_scope_open();
    cf_tensor *inputs[] = {cf_ones(device, CF_F32, CF_DIMS(1, WIDTH)),
                           cf_ones(device, CF_I64, CF_NO_DIMS)};
    cf_tensor *output;
    ck_assert_ok(cf_session_record(session, inputs, &output, NULL));
    cf_session_close(session);
    ck_assert(!cf_tensor_is_evaluated(output));
    ck_assert_int_eq(releases, 0);
    float y[WIDTH];
    ck_assert_ok(cf_read(output, y, sizeof y));
    ck_assert_float_eq(y[1], planned_result(1, 1));
    cf_scope_close(scope);
    ck_assert_int_eq(releases, 1);
    cf_device_release(device);
}
END_TEST

START_TEST(a_branch_on_a_placeholder_is_refused) {
    message bytes = looping_model();
    cf_session *session = open_model(&bytes);
    cf_device *device = cf_session_device(session);
    cf_scope *scope = cf_scope_open();
    cf_tensor *inputs[] = {cf_placeholder(device, CF_F32, CF_DIMS(1, WIDTH)),
                           cf_placeholder(device, CF_I64, CF_NO_DIMS)};
    cf_tensor *output;
    ck_assert_int_eq(cf_session_record(session, inputs, &output, NULL), CF_ERR_PLACEHOLDER);
    ck_assert_ptr_null(output);
    cf_scope_close(scope);
    cf_session_close(session);
}
END_TEST

/* Each cut and each changed byte is either refused or runs; the sanitizers judge the rest. */
START_TEST(a_damaged_model_never_crashes) {
    const message whole = test_models[_i].write();
    cf_device *device = test_device(0);
    for (size_t at = 0; at < whole.size; at++) {
        cf_session *session;
        ck_assert_int_ne(cf_session_open_memory(device, whole.bytes, at, NULL, NULL, &session),
                         CF_OK);
        for (int bit = 0; bit < 8; bit++) {
            message damaged = whole;
            damaged.bytes[at] ^= 1 << bit;
            cf_session_open_memory(device, damaged.bytes, damaged.size, NULL, NULL, &session);
            if (cf_session_input_count(session) == 2 && cf_session_output_count(session) == 1)
                run_and_compare(session, &test_models[_i], 2, 2, NULL);
            cf_session_close(session);
        }
    }
    ck_assert_int_eq(device->refs, 1);
    cf_device_release(device);
}
END_TEST

START_TEST(a_tensor_is_written_as_onnx_packs_it) {
    static const uint8_t values[] = {1, 2, 15};
    static const uint8_t proto[] = {0x08, 3, 0x10, 21, 0x42, 1, 'q', 0x4a, 2, 0x21, 0x0f};
    cf_device *device = test_device(0);
    cf_scope *scope = cf_scope_open();
    void *bytes;
    size_t size;
    ck_assert_ok(
        cf_onnx_encode_tensor(cf_from_data(device, CF_U4, CF_DIMS(3), values), "q", &bytes, &size));
    ck_assert_uint_eq(size, sizeof proto);
    ck_assert_mem_eq(bytes, proto, sizeof proto);
    cf_free(bytes);

    cf_tensor *decoded;
    uint8_t read[sizeof values];
    ck_assert_ok(cf_onnx_decode_tensor(device, proto, sizeof proto, &decoded));
    ck_assert_ok(cf_read(decoded, read, sizeof read));
    ck_assert_mem_eq(read, values, sizeof values);
    ck_assert_int_eq(cf_onnx_decode_tensor(device, proto, sizeof proto - 1, &decoded),
                     CF_ERR_FORMAT);
    cf_scope_close(scope);
    cf_device_release(device);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("sessions", &tests);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, CF_COUNT(test_models));
    tcase_add_loop_test(tests, threads_share_a_session, 0, CF_COUNT(test_models));
    tcase_add_loop_test(tests, a_damaged_model_never_crashes, 0, CF_COUNT(test_models));
    tcase_add_test(tests, any_allocation_may_fail_while_files_are_opened);
    tcase_add_test(tests, a_run_is_cancelled_and_the_next_is_right);
    tcase_add_test(tests, options_of_any_later_size_are_taken);
    tcase_add_test(tests, a_port_past_the_end_has_nothing_to_tell);
    tcase_add_test(tests, appending_leaves_each_shorter_sequence_as_it_was);
    tcase_add_test(tests, one_plan_serves_a_donated_cache_at_every_length);
    tcase_add_test(tests, only_shapes_that_come_again_are_kept);
    tcase_add_test(tests, shape_arithmetic_and_constants_record_nothing);
    tcase_add_test(tests, a_recorded_model_keeps_its_weights_alive);
    tcase_add_test(tests, a_branch_on_a_placeholder_is_refused);
    tcase_add_test(tests, a_tensor_is_written_as_onnx_packs_it);
    return suite;
}
