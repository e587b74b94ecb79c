# Takes minutes, so ctest does not run it. It is built for this CPU, to keep its oracle quick.
add_executable(every_f32 every_f32.c)
castfuse_configure(every_f32)
target_compile_options(every_f32 PRIVATE -march=native -fno-trapping-math)
target_link_libraries(every_f32 PRIVATE test_support)
