/* Two small models, written straight in protobuf's wire format, and what they must compute. */
#ifndef CF_TESTS_ONNX_MODELS_H
#define CF_TESTS_ONNX_MODELS_H

#include "onnx/schema.h"
#include "tests/support/suite.h"

#include <string.h>

typedef struct {
    uint8_t bytes[2048];
    size_t size;
} message;

enum { FLOAT = 1, INT64 = 7, BOOL = 9, FLOAT16 = 10, WIDTH = 6, MOST_ROWS = 64 };

static inline void put_varint(message *m, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        m->bytes[m->size++] = (uint8_t)(number | 0x80);
    m->bytes[m->size++] = (uint8_t)number;
}

static inline void put_int(message *m, unsigned field, int64_t number) {
    put_varint(m, field << 3);
    put_varint(m, (uint64_t)number);
}

static inline void put_bytes(message *m, unsigned field, const void *bytes, size_t size) {
    put_varint(m, field << 3 | 2);
    put_varint(m, size);
    memcpy(m->bytes + m->size, bytes, size);
    m->size += size;
}

static inline void put(message *m, unsigned field, message inner) {
    put_bytes(m, field, inner.bytes, inner.size);
}

/* One entry of the field for each word of `names`. */
static inline void put_names(message *m, unsigned field, const char *names) {
    for (size_t length; *names; names += length + (names[length] == ' '))
        put_bytes(m, field, names, length = strcspn(names, " "));
}

static inline message node(const char *op, const char *inputs, const char *outputs) {
    message m = {0};
    put_names(&m, NODE_OP, op);
    put_names(&m, NODE_INPUT, inputs);
    put_names(&m, NODE_OUTPUT, outputs);
    return m;
}

static inline message with_int(message m, const char *name, int64_t value) {
    message attribute = {0};
    put_names(&attribute, ATTRIBUTE_NAME, name);
    put_int(&attribute, ATTRIBUTE_INT, value);
    put(&m, NODE_ATTRIBUTE, attribute);
    return m;
}

static inline message with_graph(message m, const char *name, message graph) {
    message attribute = {0};
    put_names(&attribute, ATTRIBUTE_NAME, name);
    put(&attribute, ATTRIBUTE_GRAPH, graph);
    put(&m, NODE_ATTRIBUTE, attribute);
    return m;
}

static inline void put_port(message *graph, unsigned field, const char *name) {
    message port = {0};
    put_names(&port, VALUE_NAME, name);
    put(graph, field, port);
}

static inline void put_weight(message *graph, const char *name, int type, cf_dims shape,
                              const void *data, size_t size) {
    message tensor = {0};
    put_names(&tensor, TENSOR_NAME, name);
    put_int(&tensor, TENSOR_DATA_TYPE, type);
    for (int axis = 0; axis < shape.count; axis++)
        put_int(&tensor, TENSOR_DIMS, shape.at[axis]);
    put_bytes(&tensor, TENSOR_RAW, data, size);
    put(graph, GRAPH_INITIALIZER, tensor);
}

/* Both models take f32 x[rows, WIDTH] and an i64 scalar n, and give y of x's shape. */
static inline message model_of(message graph) {
    message model = {0}, opset = {0};
    put_port(&graph, GRAPH_INPUT, "x");
    put_port(&graph, GRAPH_INPUT, "n");
    put_port(&graph, GRAPH_OUTPUT, "y");
    put_int(&opset, OPSET_VERSION, 17);
    put_int(&model, MODEL_IR_VERSION, 8);
    put(&model, MODEL_GRAPH, graph);
    put(&model, MODEL_OPSET, opset);
    return model;
}

/* y = x @ (2 I) + n, by way of f16 weights and shape arithmetic. It runs through a plan. */
static inline message planned_model(void) {
    static const int64_t everything[] = {-1};
    uint16_t twice[WIDTH][WIDTH] = {0}; /* Too many for the host, so they stay in the model. */
    for (int i = 0; i < WIDTH; i++)
        twice[i][i] = 0x4000;
    message graph = {0};
    put_weight(&graph, "w", FLOAT16, CF_DIMS(WIDTH, WIDTH), twice, sizeof twice);
    put_weight(&graph, "all", INT64, CF_DIMS(1), everything, sizeof everything);
    put(&graph, GRAPH_NODE, with_int(node("Cast", "w", "wide"), "to", FLOAT));
    put(&graph, GRAPH_NODE, with_int(node("Cast", "n", "offset"), "to", FLOAT));
    put(&graph, GRAPH_NODE, node("MatMul", "x wide", "product"));
    put(&graph, GRAPH_NODE, node("Reshape", "product all", "flat"));
    put(&graph, GRAPH_NODE, node("Add", "flat offset", "sum"));
    put(&graph, GRAPH_NODE, node("Shape", "x", "shape"));
    put(&graph, GRAPH_NODE, node("Reshape", "sum shape", "y"));
    return model_of(graph);
}

static inline float planned_result(float x, int64_t n) { return 2 * x + (float)n; }

/* A loop adds x to itself n times, for as long as the sum is positive, and y adds up all the turns.
 * Its condition depends on the data, so it is recorded at each run. */
static inline message looping_model(void) {
    static const float zero[] = {0};
    static const int64_t first_axis[] = {0};
    static const uint8_t yes[] = {1};
    message body = {0}, graph = {0};
    put_port(&body, GRAPH_INPUT, "turn");
    put_port(&body, GRAPH_INPUT, "going");
    put_port(&body, GRAPH_INPUT, "before");
    put(&body, GRAPH_NODE, node("Add", "before x", "after"));
    put(&body, GRAPH_NODE, node("Identity", "after", "each"));
    put(&body, GRAPH_NODE, node("ReduceMin", "after", "least"));
    put(&body, GRAPH_NODE, node("Greater", "least zero", "more"));
    put_port(&body, GRAPH_OUTPUT, "more");
    put_port(&body, GRAPH_OUTPUT, "after");
    put_port(&body, GRAPH_OUTPUT, "each");
    put_weight(&graph, "zero", FLOAT, CF_NO_DIMS, zero, sizeof zero);
    put_weight(&graph, "axis", INT64, CF_DIMS(1), first_axis, sizeof first_axis);
    put_weight(&graph, "yes", BOOL, CF_NO_DIMS, yes, sizeof yes);
    put(&graph, GRAPH_NODE, with_graph(node("Loop", "n yes x", "last turns"), "body", body));
    put(&graph, GRAPH_NODE, with_int(node("ReduceSum", "turns axis", "y"), "keepdims", 0));
    return model_of(graph);
}

/* 2x + 3x + ... + (n + 1)x */
static inline float looping_result(float x, int64_t n) { return x * (float)(n * (n + 3)) / 2; }

static const struct test_model {
    message (*write)(void);
    float (*result)(float x, int64_t n);
} test_models[] = {{planned_model, planned_result}, {looping_model, looping_result}};

/* Runs on x = 1, 2, 3 ... A run that succeeds with a wrong answer gives CF_ERR_VALUE. */
static inline cf_status run_and_compare(cf_session *session, const struct test_model *model,
                                        int64_t rows, int64_t n, const cf_run_options *options) {
    float x[MOST_ROWS * WIDTH], y[MOST_ROWS * WIDTH];
    for (int i = 0; i < rows * WIDTH; i++)
        x[i] = (float)(i + 1);
    cf_device *device = cf_session_device(session);
    cf_scope *scope = cf_scope_open();
    cf_tensor *inputs[] = {cf_from_data(device, CF_F32, CF_DIMS(rows, WIDTH), x),
                           cf_from_data(device, CF_I64, CF_NO_DIMS, &n)};
    cf_tensor *output;
    cf_status status = cf_session_run(session, inputs, &output, options);
    if (status == CF_OK) status = cf_read(output, y, (size_t)rows * WIDTH * sizeof *y);
    cf_scope_close(scope);
    for (int i = 0; status == CF_OK && i < rows * WIDTH; i++)
        if (y[i] != model->result(x[i], n)) status = CF_ERR_VALUE;
    return status;
}

#endif
