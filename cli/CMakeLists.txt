# Everything but main() is a library, which the tests and the fuzzers share.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c ${PROJECT_SOURCE_DIR}/generate/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
castfuse_find(pcre2-8 pcre2.h libpcre2-dev)
add_library(castfuse_cli_parts STATIC ${sources})
castfuse_configure(castfuse_cli_parts)
target_include_directories(castfuse_cli_parts SYSTEM
  PUBLIC ${CASTFUSE_jansson_INCLUDE} PRIVATE ${CASTFUSE_pcre2-8_INCLUDE})
target_link_libraries(castfuse_cli_parts
  PUBLIC castfuse_static ${CASTFUSE_jansson_LIBRARY} OpenMP::OpenMP_C m
  PRIVATE ${CASTFUSE_pcre2-8_LIBRARY})

add_executable(castfuse_cli main.c)
castfuse_configure(castfuse_cli)
target_link_libraries(castfuse_cli PRIVATE castfuse_cli_parts)
set_target_properties(castfuse_cli PROPERTIES
  OUTPUT_NAME castfuse RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
