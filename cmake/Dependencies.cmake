find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)

set(castfuse_libraries OpenMP::OpenMP_C Threads::Threads m)
set(castfuse_includes "")

# castfuse_find(name header package): sets CASTFUSE_<name>_LIBRARY, or says what to install.
macro(castfuse_find name header package)
  find_path(CASTFUSE_${name}_INCLUDE ${header})
  find_library(CASTFUSE_${name}_LIBRARY ${name})
  if(NOT CASTFUSE_${name}_INCLUDE OR NOT CASTFUSE_${name}_LIBRARY)
    message(FATAL_ERROR "castfuse needs ${name} (on Debian: apt-get install ${package})")
  endif()
  list(APPEND castfuse_includes ${CASTFUSE_${name}_INCLUDE})
endmacro()

castfuse_find(xxhash xxhash.h libxxhash-dev) # Inlined, so it is not linked.
castfuse_find(jemalloc jemalloc/jemalloc.h libjemalloc-dev)
castfuse_find(sleef sleef.h libsleef-dev)
castfuse_find(jansson jansson.h libjansson-dev)
list(APPEND castfuse_libraries ${CASTFUSE_sleef_LIBRARY} ${CASTFUSE_jansson_LIBRARY})
if(castfuse_x86)
  castfuse_find(Zydis Zydis/Zydis.h libzydis-dev)
  list(APPEND castfuse_libraries ${CASTFUSE_Zydis_LIBRARY})
endif()

# The same as plain files, so that a project that links castfuse need not find any of them, or even
# enable C.
set(castfuse_library_files ${castfuse_libraries})
list(FILTER castfuse_library_files EXCLUDE REGEX "::")
list(APPEND castfuse_library_files ${OpenMP_C_LIBRARIES} ${CMAKE_THREAD_LIBS_INIT})
