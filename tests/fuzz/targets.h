/* What the fuzzers run, and the tests replay. A target takes any bytes, and says whether they were
 * valid from start to end. It aborts where it sees a promise broken. */
#ifndef CF_TESTS_FUZZ_TARGETS_H
#define CF_TESTS_FUZZ_TARGETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Loads a model and runs it on generated inputs. */
bool fuzz_onnx(const uint8_t *bytes, size_t size);
/* Reads a .npy file. */
bool fuzz_npy(const uint8_t *bytes, size_t size);
/* Casts a string to every dtype. Valid if it is an f64. */
bool fuzz_strings(const uint8_t *bytes, size_t size);
/* Reads a baseline, compares it with itself and renders the result. */
bool fuzz_baseline(const uint8_t *bytes, size_t size);
/* Each opens a file of weights, and looks at all its tensors and metadata. */
bool fuzz_gguf(const uint8_t *bytes, size_t size);
bool fuzz_safetensors(const uint8_t *bytes, size_t size);

#endif
