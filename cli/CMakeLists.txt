# Everything but main() is a library, which the benchmarks, the tests and the fuzzers share.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(castfuse_cli_parts STATIC ${sources})
castfuse_configure(castfuse_cli_parts)
target_include_directories(castfuse_cli_parts SYSTEM PUBLIC ${CASTFUSE_jansson_INCLUDE})
target_link_libraries(castfuse_cli_parts
  PUBLIC castfuse_static ${CASTFUSE_jansson_LIBRARY} OpenMP::OpenMP_C m)
target_compile_definitions(castfuse_cli_parts PRIVATE
  CLI_BUILD_TYPE="$<CONFIG>" CLI_COMPILER="${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}")
# The calibration must take the same time in every type of build, or it would hide a slow one.
set_source_files_properties(harness/calibration.c PROPERTIES
  COMPILE_OPTIONS "-O2;-fno-sanitize=all")

add_executable(castfuse_cli main.c)
castfuse_configure(castfuse_cli)
target_link_libraries(castfuse_cli PRIVATE castfuse_cli_parts)
set_target_properties(castfuse_cli PROPERTIES
  OUTPUT_NAME castfuse RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
