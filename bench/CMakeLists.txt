# The suite is one program. Every file in rows/ adds itself; see suite.h.
find_path(CASTFUSE_openblas_INCLUDE cblas.h PATH_SUFFIXES openblas)
find_library(CASTFUSE_openblas_LIBRARY openblas)
if(NOT CASTFUSE_openblas_INCLUDE OR NOT CASTFUSE_openblas_LIBRARY)
  message(FATAL_ERROR "The benchmarks need OpenBLAS (on Debian: apt-get install libopenblas-dev)")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
set(isa_sources ${sources})
list(FILTER isa_sources INCLUDE REGEX "_isa\\.c$")
list(FILTER sources EXCLUDE REGEX "_isa\\.c$")

add_executable(castfuse-bench ${sources})
castfuse_configure(castfuse-bench)
target_include_directories(castfuse-bench SYSTEM PRIVATE ${CASTFUSE_openblas_INCLUDE})
target_link_libraries(castfuse-bench PRIVATE
  castfuse_static ${CASTFUSE_openblas_LIBRARY} OpenMP::OpenMP_C m)
set_target_properties(castfuse-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# As in the library, a *_isa.c file is built once for each instruction set.
if(isa_sources)
  foreach(isa ${castfuse_isas})
    add_library(bench_${isa} OBJECT ${isa_sources})
    castfuse_configure(bench_${isa})
    target_compile_options(bench_${isa} PRIVATE ${castfuse_flags_${isa}})
    target_compile_definitions(bench_${isa} PRIVATE CF_ISA_SUFFIX=${isa})
    target_link_libraries(bench_${isa} PRIVATE OpenMP::OpenMP_C)
    target_link_libraries(castfuse-bench PRIVATE bench_${isa})
  endforeach()
endif()
