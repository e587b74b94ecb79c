/* Why the planner did what it did. Each decision records one when it is made. */
#ifndef CF_FUSION_REASON_H
#define CF_FUSION_REASON_H

// clang-format off
#define CF_REASONS(X) /* id, name, words */                                                        \
    X(NONE, "none", "")                                                                            \
    /* Why a recorded node is not in the plan. */                                                  \
    X(SAME_DTYPE, "same_dtype", "its operand already has this dtype")                              \
    X(ROUND_TRIP, "round_trip", "it undoes a cast that changed no value")                          \
    X(EXACT_STEP, "exact_step", "it changes no value, so the next cast reads its operand instead") \
    X(LOW_BITS, "low_bits", "the next cast keeps only low bits that this one keeps too")           \
    X(NARROWED, "narrowed", "the op runs in the narrow dtype: the wide one has over twice the "    \
                            "digits, so rounding twice gives the same bits as rounding once")      \
    X(NARROW_CHOICE, "narrow_choice", "both choices fit the narrow dtype, so the choice is made "  \
                                      "in it")                                                     \
    X(DUPLICATE, "duplicate", "an earlier node computes the same values")                          \
    X(FOLDED, "folded", "it depends on constants alone, and was computed beforehand")              \
    X(WIDE, "wide", "wide precision carries the value as f32")                                     \
    X(SAME_ELEMENTS, "same_elements", "it leaves every element where it is")                       \
    X(NESTED, "nested", "its parts are written straight into a larger concatenation or padding")   \
    X(UNUSED, "unused", "no element of it is needed")                                              \
    X(READ_AS_INTEGERS, "read_as_integers", "a product reads the integers that it stands for")     \
    X(QUANTIZED_AGAIN, "quantized_again", "its values are only picked among, and then quantised "  \
                                          "again with the same scale and zero point")              \
    X(UNDOES_DEQUANTIZE, "undoes_dequantize", "it gives back the integers that were dequantised "  \
                                              "with the same scale and zero point")                \
    /* Why a product with a dequantised operand stays in floats. */                                \
    X(FLOAT_OPERAND, "float_operand", "its other operand is not dequantised from 8 bits or fewer") \
    X(VARYING_SCALE, "varying_scale", "a scale or a zero point varies along the sum")              \
    /* What a typed node became. */                                                                \
    X(PRIMITIVES, "primitives", "it runs as primitives, which fuse with their neighbours")         \
    X(WINDOWS, "windows", "no tuned kernel takes it, so it runs as a matmul over its windows")     \
    X(ON_INTEGERS, "on_integers", "it runs as an exact sum of integers, which is then scaled")     \
    X(TUNED, "tuned", "it runs as a kernel that is tuned for it")                                  \
    /* Why a planned node goes to memory, and is not fused into what reads it. */                  \
    X(OUTPUT, "output", "it is an output")                                                         \
    X(FUSION_OFF, "fusion_off", "fusion is off")                                                   \
    X(SHARED, "shared", "a later kernel reads it too")                                             \
    X(MATMUL_OPERAND, "matmul_operand", "a matmul reads each of its elements many times")          \
    X(LIBRARY_OPERAND, "routine_operand", "an indexing, sorting or scanning op needs all of it "   \
                                          "in memory")                                             \
    X(LIBRARY, "routine", "indexing, sorting, scanning and generating ops run on their own")       \
    X(LOOP, "loop", "a loop reads its operands from memory, and writes its results there")         \
    X(PIECE, "piece", "it is written straight into its place in a concatenation or padding")       \
    X(BROADCAST, "broadcast", "it is broadcast, so fusing would compute each element many times")  \
    X(MANY_VIEWS, "many_views", "it is read through several views, and fusing would compute it "   \
                                "once for each")                                                   \
    X(TANGLED_VIEW, "tangled_view", "the views between it and its reader do not merge into one "   \
                                    "set of strides")                                              \
    X(PARTLY_READ, "partly_read", "its first reader sees only a part, and all of it is needed")    \
    X(CHECKED_WHOLE, "checked_whole", "it can fail, so every element is checked, read or not")     \
    X(OTHER_ROWS, "other_rows", "its reader's kernel does not run along the rows that it reduces") \
    X(LONG_ROW, "long_row", "the row is too long for the cache, so it is reduced in parts")        \
    X(SECOND_MATMUL, "second_matmul", "its reader is already the epilogue of a matmul")            \
    X(WHOLE_ROWS, "whole_rows", "its reader reduces whole rows, and a matmul finishes a tile at "  \
                                "a time")                                                          \
    X(LAYOUT, "layout", "it is made in one layout and read in another, so it is moved once")    \
    X(KERNEL_FULL, "kernel_full", "its reader's kernel has reached the size limit")
// clang-format on

#define CF_REASON_ENUM(id, ...) CF_WHY_##id,
typedef enum { CF_REASONS(CF_REASON_ENUM) CF_WHY_COUNT } cf_reason;

typedef struct {
    const char *name, *words;
} cf_reason_info;

extern const cf_reason_info cf_reasons[CF_WHY_COUNT];

#endif
