# castfuse_configure(target): the flags that every target of ours is built with.
function(castfuse_configure target)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS ON
    C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  # Contraction would merge a multiply and an add that the graph rounds apart.
  target_compile_options(${target} PRIVATE -ffp-contract=off -fno-fast-math -fno-math-errno
    -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wno-psabi
    $<$<BOOL:${CASTFUSE_WERROR}>:-Werror>)
  # GCC 12 may rebase a loop's addresses on 0, take that for a read of NULL, conclude that the
  # function has no effect, and drop the calls to it.
  target_compile_options(${target} PRIVATE $<$<C_COMPILER_ID:GNU>:-fno-delete-null-pointer-checks>)
  # Otherwise it clears and copies a struct with a string instruction, which is slow to start.
  if(castfuse_x86)
    target_compile_options(${target} PRIVATE $<$<C_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
  endif()
  if(CASTFUSE_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${CASTFUSE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${CASTFUSE_SANITIZE})
  endif()
endfunction()

# Each *_isa.c file is built once for each of these; see core/cpu.h.
set(castfuse_isas baseline)
set(castfuse_flags_baseline "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(castfuse_x86 ON)
  list(APPEND castfuse_isas avx2 avx512)
  set(castfuse_flags_avx2 -mavx2 -mfma -mf16c -mbmi2)
  set(castfuse_flags_avx512 ${castfuse_flags_avx2}
    -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
endif()
