add_library(fuzz_targets STATIC models.c targets.c trial.c weights.c)
castfuse_configure(fuzz_targets)
target_link_libraries(fuzz_targets PUBLIC castfuse_cli_parts)

target_link_libraries(test_fuzz_replay PRIVATE fuzz_targets)
target_compile_definitions(test_fuzz_replay PRIVATE FUZZ_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

# The fuzzers themselves need clang, and a library that is built for them: see scripts/fuzz.
if(CASTFUSE_SANITIZE MATCHES "fuzzer-no-link")
  foreach(name onnx npy strings baseline gguf safetensors)
    add_executable(fuzz_${name} fuzzer.c)
    castfuse_configure(fuzz_${name})
    target_compile_definitions(fuzz_${name} PRIVATE FUZZ_TARGET=fuzz_${name})
    target_link_libraries(fuzz_${name} PRIVATE fuzz_targets -fsanitize=fuzzer)
  endforeach()
  target_sources(fuzz_onnx PRIVATE mutate_protobuf.c)
endif()
