# The target castfuse_python leaves an importable package in this folder of the build tree.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include())"
  OUTPUT_VARIABLE numpy_include OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT numpy_include)
  message(FATAL_ERROR "The extension needs NumPy's headers, and ${Python_EXECUTABLE} has no NumPy. "
    "Install it, or name another interpreter with -DPython_EXECUTABLE=PATH.")
endif()

find_path(CASTFUSE_dlpack_INCLUDE dlpack/dlpack.h)
if(NOT CASTFUSE_dlpack_INCLUDE)
  message(FATAL_ERROR "The extension needs DLPack (on Debian: apt-get install libdlpack-dev)")
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/castfuse)
file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(castfuse_python MODULE ${sources})
castfuse_configure(castfuse_python)
castfuse_make_loadable(castfuse_python PyInit__core)
include(OpTable.cmake)
target_include_directories(castfuse_python PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(castfuse_python PRIVATE Py_LIMITED_API=0x030B0000)
target_include_directories(castfuse_python SYSTEM PRIVATE
  ${Python_INCLUDE_DIRS} ${numpy_include} ${CASTFUSE_dlpack_INCLUDE})
set_target_properties(castfuse_python PROPERTIES
  PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, so that an edit to the Python source needs no build.
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS castfuse/*.py castfuse/*.pyi castfuse/py.typed)
foreach(file ${files})
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS castfuse_python LIBRARY DESTINATION castfuse COMPONENT python)
  install(TARGETS castfuse_cli RUNTIME DESTINATION castfuse/bin COMPONENT python)
  set_target_properties(castfuse_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(PROGRAMS command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME castfuse COMPONENT python)
  install(SCRIPT ${PROJECT_SOURCE_DIR}/cmake/Licences.cmake COMPONENT python)
  install(CODE "castfuse_gather_licences(\"\${CMAKE_INSTALL_PREFIX}/castfuse/libs/licenses\"
    \"$<TARGET_FILE:castfuse_python>\" \"$<TARGET_FILE:castfuse_cli>\"
    \"${CASTFUSE_xxhash_INCLUDE}/xxhash.h\" \"${CASTFUSE_dlpack_INCLUDE}/dlpack/dlpack.h\")"
    COMPONENT python)
endif()
