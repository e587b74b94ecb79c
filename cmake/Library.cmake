# The static and the shared library share every object but the allocator's.
set(patterns "")
foreach(folder core graph fusion exec dump ops onnx)
  list(APPEND patterns ${PROJECT_SOURCE_DIR}/${folder}/*.c)
endforeach()
file(GLOB_RECURSE common_sources CONFIGURE_DEPENDS ${patterns})
set(isa_sources ${common_sources})
list(FILTER isa_sources INCLUDE REGEX "_isa\\.c$")
list(FILTER common_sources EXCLUDE REGEX "_isa\\.c$|/core/memory\\.c$")

set(objects "")
macro(castfuse_objects name)
  add_library(${name} OBJECT ${ARGN})
  castfuse_configure(${name})
  target_include_directories(${name} SYSTEM PRIVATE ${castfuse_includes})
  target_link_libraries(${name} PRIVATE OpenMP::OpenMP_C)
  list(APPEND objects $<TARGET_OBJECTS:${name}>)
endmacro()

castfuse_objects(castfuse_common ${common_sources})
if(isa_sources)
  foreach(isa ${castfuse_isas})
    castfuse_objects(castfuse_${isa} ${isa_sources})
    target_compile_options(castfuse_${isa} PRIVATE ${castfuse_flags_${isa}})
    target_compile_definitions(castfuse_${isa} PRIVATE CF_ISA_SUFFIX=${isa})
  endforeach()
endif()

foreach(kind STATIC SHARED)
  string(TOLOWER ${kind} name)
  add_library(castfuse_${name} ${kind} ${objects} ${PROJECT_SOURCE_DIR}/core/memory.c)
  add_library(castfuse::${name} ALIAS castfuse_${name})
  castfuse_configure(castfuse_${name})
  set_target_properties(castfuse_${name} PROPERTIES OUTPUT_NAME castfuse EXPORT_NAME ${name})
  target_include_directories(castfuse_${name}
    INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(castfuse_${name} PRIVATE ${castfuse_libraries})
endforeach()
set_target_properties(castfuse_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# The sanitizers must see every allocation, so their builds use libc's.
if(NOT CASTFUSE_SANITIZE)
  target_compile_definitions(castfuse_static PRIVATE CF_USE_JEMALLOC)
  target_include_directories(castfuse_static SYSTEM PRIVATE ${CASTFUSE_jemalloc_INCLUDE})
  # With libc first in the search order, the host program keeps its own malloc.
  target_link_libraries(castfuse_static PRIVATE
    "-Wl,--push-state,--no-as-needed,-lc,--pop-state" ${CASTFUSE_jemalloc_LIBRARY})
endif()
