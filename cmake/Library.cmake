# The two libraries and the Python module share every object but the allocator's.
set(patterns "")
foreach(folder core graph fusion exec dump ops onnx drift weights gate)
  list(APPEND patterns ${PROJECT_SOURCE_DIR}/${folder}/*.c)
endforeach()
file(GLOB_RECURSE common_sources CONFIGURE_DEPENDS ${patterns})
set(isa_sources ${common_sources})
list(FILTER isa_sources INCLUDE REGEX "_isa\\.c$")
list(FILTER common_sources EXCLUDE REGEX "_isa\\.c$|/core/memory\\.c$")
if(NOT castfuse_x86)
  list(FILTER common_sources EXCLUDE REGEX "/exec/x86/[^/]*$")
  list(APPEND common_sources ${PROJECT_SOURCE_DIR}/exec/x86/native.c)
endif()

# The HTML dump's page goes into the library as strings: page.js is cf_page_js, and so on.
set(page_source "")
foreach(part page.html page.css page.js profile.js)
  set(path ${PROJECT_SOURCE_DIR}/dump/page/${part})
  string(MAKE_C_IDENTIFIER ${part} symbol)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  string(APPEND page_source "const unsigned char cf_${symbol}[] = {${bytes}0};\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/dump_page.c CONTENT "${page_source}")
list(APPEND common_sources ${PROJECT_BINARY_DIR}/dump_page.c)

set(castfuse_object_files "")
macro(castfuse_objects name)
  add_library(${name} OBJECT ${ARGN})
  castfuse_configure(${name})
  target_include_directories(${name} SYSTEM PRIVATE ${castfuse_includes})
  target_link_libraries(${name} PRIVATE OpenMP::OpenMP_C)
  list(APPEND castfuse_object_files $<TARGET_OBJECTS:${name}>)
endmacro()

castfuse_objects(castfuse_common ${common_sources})
if(isa_sources)
  foreach(isa ${castfuse_isas})
    castfuse_objects(castfuse_${isa} ${isa_sources})
    target_compile_options(castfuse_${isa} PRIVATE ${castfuse_flags_${isa}})
    target_compile_definitions(castfuse_${isa} PRIVATE CF_ISA_SUFFIX=${isa})
  endforeach()
endif()

# castfuse_embed(target): builds the whole library into the target.
function(castfuse_embed target)
  target_sources(${target} PRIVATE ${castfuse_object_files} ${PROJECT_SOURCE_DIR}/core/memory.c)
  target_link_libraries(${target} PRIVATE ${castfuse_library_files})
endfunction()

# castfuse_make_loadable(target exports): the same for a shared object, which then exports only the
# symbols that match the pattern.
function(castfuse_make_loadable target exports)
  castfuse_embed(${target})
  castfuse_use_loadable_jemalloc(${target})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${exports}; local: *; };\n")
  # OpenMP's threads and the thread-exit handlers outlive a dlclose, so the code must too.
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

foreach(kind STATIC SHARED)
  string(TOLOWER ${kind} name)
  add_library(castfuse_${name} ${kind})
  add_library(castfuse::${name} ALIAS castfuse_${name})
  castfuse_configure(castfuse_${name})
  set_target_properties(castfuse_${name} PROPERTIES OUTPUT_NAME castfuse EXPORT_NAME ${name})
  target_include_directories(castfuse_${name}
    INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()

castfuse_embed(castfuse_static)
castfuse_use_jemalloc(castfuse_static)

castfuse_make_loadable(castfuse_shared "cf_*")
set_target_properties(castfuse_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
add_library(castfuse::castfuse ALIAS castfuse_shared)

# The portable executor leaves its loops to the vectoriser, which will not touch a comparison or a
# rounding that might raise a flag. No value changes.
file(GLOB step_sources ${PROJECT_SOURCE_DIR}/exec/portable/*_isa.c)
# Under a sanitizer nothing vectorises, and unrolling the checks takes a minute to compile.
if(NOT CASTFUSE_SANITIZE)
  set_source_files_properties(${step_sources} PROPERTIES COMPILE_OPTIONS "-fno-trapping-math;-O3")
elseif(CMAKE_C_COMPILER_ID MATCHES Clang)
  set_source_files_properties(${step_sources} PROPERTIES COMPILE_OPTIONS -Wno-pass-failed)
endif()

set_source_files_properties(${PROJECT_SOURCE_DIR}/gate/report.c PROPERTIES COMPILE_DEFINITIONS
  "CF_BUILD_TYPE=\"$<CONFIG>\";CF_COMPILER=\"${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}\"")
# The calibration must take the same time in every type of build, or it would hide a slow one.
set_source_files_properties(${PROJECT_SOURCE_DIR}/gate/calibration.c PROPERTIES
  COMPILE_OPTIONS "-O2;-fno-sanitize=all")
