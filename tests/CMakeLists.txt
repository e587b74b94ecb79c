# Each test_*.c file is a program. It defines test_suite(), and shares the code in support/.
find_package(PkgConfig REQUIRED)
pkg_check_modules(check REQUIRED IMPORTED_TARGET check)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
castfuse_configure(test_support)
target_compile_definitions(test_support PRIVATE TEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_include_directories(test_support SYSTEM PUBLIC ${castfuse_includes})
target_link_libraries(test_support PUBLIC castfuse_static ${castfuse_libraries} PkgConfig::check)

file(GLOB_RECURSE programs CONFIGURE_DEPENDS test_*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  castfuse_configure(${name})
  target_link_libraries(${name} PRIVATE test_support)
  if(source MATCHES "/cli/[^/]*$")
    target_link_libraries(${name} PRIVATE castfuse_cli_parts)
  endif()
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_subdirectory(fuzz)
