/* What a model may not exceed. docs/limits.md states each of these. */
#ifndef CF_ONNX_LIMITS_H
#define CF_ONNX_LIMITS_H

enum {
    /* Subgraphs and function calls, counted together. Loading and recording recurse this deep. */
    CF_ONNX_MOST_DEPTH = 64,
    CF_ONNX_MOST_NAME_BYTES = 1 << 16,
    CF_ONNX_MOST_STRING_BYTES = 1 << 28,
    CF_ONNX_MOST_VALUES = 1 << 26,
    CF_ONNX_MOST_LIST_ITEMS = 1 << 26,
    /* Of an input that an importer reads itself, at 8 bytes each: a shape, or boxes and scores. */
    CF_ONNX_MOST_HOST_NUMBERS = 1 << 28,
    /* Each call loads its function's body anew, and each reference to an attribute its value, so a
     * small file could otherwise grow without end. The bytes are those beyond the file's own. */
    CF_ONNX_MOST_CALLED_NODES = 1 << 20,
    CF_ONNX_MOST_CALLED_BYTES = 1 << 27,
    /* What describes the items of sequences and gathered outputs, their elements aside. */
    CF_ONNX_MOST_ITEM_BYTES = 1 << 30,
    /* Iterations of loops that cf_session_record lays end to end on placeholders. */
    CF_ONNX_MOST_SYMBOLIC_ITERATIONS = 1 << 16,
};

#endif
