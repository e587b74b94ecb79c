# Runs while a wheel is being installed into its staging folder, before auditwheel copies the
# libraries into it. Puts in `folder` the licences of those that `module` and `command` need, and of
# the further arguments, which are headers that were compiled in.
function(castfuse_gather_licences folder module command)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM linux+elf)
  file(GET_RUNTIME_DEPENDENCIES MODULES ${module} EXECUTABLES ${command}
    RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
  castfuse_copy_licences(${folder} ${libraries} ${ARGN})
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
