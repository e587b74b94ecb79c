# A user's project, in C and C++, against both libraries. It finds an installed castfuse, or builds
# the one in CASTFUSE_SOURCE.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES CXX)

# Before C is enabled, because a C++ project may never enable it.
if(CASTFUSE_SOURCE)
  add_subdirectory(${CASTFUSE_SOURCE} castfuse)
else()
  find_package(castfuse 0.1 REQUIRED)
endif()
enable_language(C)
enable_testing()

foreach(library castfuse static)
  foreach(source ../../examples/normalize.c sum.cpp)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name}_${library} ${source})
    target_compile_options(${name}_${library} PRIVATE -Wall -Wextra -Wpedantic -Werror)
    target_link_libraries(${name}_${library} PRIVATE castfuse::${library})
    add_test(NAME ${name}_${library} COMMAND ${name}_${library})
  endforeach()
  set_tests_properties(normalize_${library} PROPERTIES PASS_REGULAR_EXPRESSION "255 -> f16 0x3c00")
endforeach()
