# Runs while a wheel is being installed into its staging folder: copies the libraries that `module`
# needs to a folder beside it. Each copy gets a name of its own, because the loader shares libraries
# by name: PyTorch would otherwise be handed our SLEEF or OpenMP in place of its own.
function(castfuse_bundle module patchelf)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM linux+elf)
  file(GET_RUNTIME_DEPENDENCIES MODULES ${module} RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
  get_filename_component(package ${module} DIRECTORY)
  file(MAKE_DIRECTORY ${package}/libs)

  set(copies "")
  set(renames "")
  foreach(library ${libraries})
    get_filename_component(name ${library} NAME)
    string(REGEX REPLACE "^lib" "libcastfuse-" own_name ${name})
    set(copy ${package}/libs/${own_name})
    configure_file(${library} ${copy} COPYONLY NO_SOURCE_PERMISSIONS)
    execute_process(COMMAND ${patchelf} --set-soname ${own_name} ${copy} COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND copies ${copy})
    list(APPEND renames --replace-needed ${name} ${own_name})
  endforeach()

  foreach(file ${module} ${copies})
    execute_process(COMMAND ${patchelf} ${renames} ${file} COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND ${patchelf} --force-rpath --set-rpath "$ORIGIN:$ORIGIN/libs" ${file}
      COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
endfunction()
