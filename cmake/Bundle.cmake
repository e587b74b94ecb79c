# Runs while a wheel is being installed into its staging folder: copies the libraries that `module`
# needs to a folder beside it. Each copy gets a name of its own, because the loader shares libraries
# by name: PyTorch would otherwise be handed our SLEEF or OpenMP in place of its own.
# Further arguments are headers that were compiled in, whose licences go beside the libraries'.
function(castfuse_bundle module patchelf)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM linux+elf)
  file(GET_RUNTIME_DEPENDENCIES MODULES ${module} RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
  get_filename_component(package ${module} DIRECTORY)
  file(MAKE_DIRECTORY ${package}/libs)
  castfuse_copy_licences(${package}/libs/licenses ${libraries} ${ARGN})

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

# Copies the licence of each file to `folder`, from the Debian package that holds the file. Such a
# licence only points to the well-known texts, so those are copied too.
function(castfuse_copy_licences folder)
  foreach(file ${ARGN})
    file(REAL_PATH ${file} real)
    # By its end, since the package may list under /lib what lies under /usr/lib.
    string(REGEX REPLACE "^/usr/" "*/" pattern ${real})
    execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE owner ERROR_QUIET)
    string(REGEX MATCH "^[^:,]+" package "${owner}")
    set(licence /usr/share/doc/${package}/copyright)
    if(NOT package OR NOT EXISTS ${licence})
      message(WARNING "No licence was found for ${file}. Add it if you pass the wheel on.")
      continue()
    endif()
    configure_file(${licence} ${folder}/${package} COPYONLY NO_SOURCE_PERMISSIONS)
    file(READ ${licence} text)
    string(REGEX MATCHALL "/usr/share/common-licenses/[-.A-Za-z0-9]*[A-Za-z0-9]" cited "${text}")
    foreach(common ${cited})
      if(EXISTS ${common})
        get_filename_component(name ${common} NAME)
        configure_file(${common} ${folder}/common-licenses/${name} COPYONLY NO_SOURCE_PERMISSIONS)
      endif()
    endforeach()
  endforeach()
endfunction()
