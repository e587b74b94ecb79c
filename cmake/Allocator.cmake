# Which allocator core/memory.c is built with. The sanitizers must see every allocation, so their
# builds always use libc's.

# castfuse_use_jemalloc(target): for code that is linked into a program.
function(castfuse_use_jemalloc target)
  if(CASTFUSE_SANITIZE)
    return()
  endif()
  target_compile_definitions(${target} PRIVATE CF_USE_JEMALLOC)
  target_include_directories(${target} SYSTEM PRIVATE ${CASTFUSE_jemalloc_INCLUDE})
  # With libc first in the search order, the host program keeps its own malloc.
  target_link_libraries(${target} PRIVATE
    "-Wl,--push-state,--no-as-needed,-lc,--pop-state" ${CASTFUSE_jemalloc_LIBRARY})
endfunction()

# Code that a host may dlopen can use only a jemalloc that passes jemalloc_probe.c. Debian's does
# not. conda-forge's jemalloc-local does, whose files carry the suffix "local".
function(castfuse_probe_jemalloc)
  foreach(name jemalloclocal jemalloc)
    find_library(CASTFUSE_${name}_LIBRARY ${name})
    find_path(CASTFUSE_${name}_INCLUDE jemalloc/${name}.h)
    mark_as_advanced(CASTFUSE_${name}_LIBRARY CASTFUSE_${name}_INCLUDE)
    if(NOT CASTFUSE_${name}_LIBRARY OR NOT CASTFUSE_${name}_INCLUDE)
      continue()
    endif()
    try_run(status built ${PROJECT_BINARY_DIR}/jemalloc_probe
      ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/jemalloc_probe.c
      LINK_LIBRARIES ${CMAKE_DL_LIBS} ARGS ${CASTFUSE_${name}_LIBRARY})
    if(built AND status EQUAL 0)
      set(CASTFUSE_LOADABLE_JEMALLOC ${name} CACHE INTERNAL "")
      return()
    endif()
  endforeach()
endfunction()

if(NOT DEFINED CASTFUSE_LOADABLE_JEMALLOC)
  set(CASTFUSE_LOADABLE_JEMALLOC "" CACHE INTERNAL "")
  if(NOT CMAKE_CROSSCOMPILING)
    castfuse_probe_jemalloc()
  endif()
  if(CASTFUSE_LOADABLE_JEMALLOC)
    message(STATUS "Allocator of the shared library and the Python module: jemalloc")
  else()
    message(STATUS "Allocator of the shared library and the Python module: libc")
  endif()
endif()

# castfuse_use_loadable_jemalloc(target): for a shared object, if the probe found one.
function(castfuse_use_loadable_jemalloc target)
  set(name ${CASTFUSE_LOADABLE_JEMALLOC})
  if(CASTFUSE_SANITIZE OR NOT name)
    return()
  endif()
  set(forwarding ${PROJECT_BINARY_DIR}/loadable_jemalloc)
  file(CONFIGURE OUTPUT ${forwarding}/jemalloc/jemalloc.h
    CONTENT "#include \"${CASTFUSE_${name}_INCLUDE}/jemalloc/${name}.h\"\n")
  target_compile_definitions(${target} PRIVATE CF_USE_JEMALLOC)
  target_include_directories(${target} SYSTEM BEFORE PRIVATE ${forwarding})
  target_link_libraries(${target} PRIVATE ${CASTFUSE_${name}_LIBRARY})
endfunction()
