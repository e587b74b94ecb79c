# Headers, both libraries, the command, a CMake package and a pkg-config file. The installed tree
# may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(DIRECTORY include/castfuse TYPE INCLUDE)
install(TARGETS castfuse_static castfuse_shared EXPORT castfuse
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET castfuse_cli)
  install(TARGETS castfuse_cli)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/castfuse)
install(EXPORT castfuse NAMESPACE castfuse:: FILE castfuse-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(castfuse-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/castfuse-config.cmake ${PROJECT_BINARY_DIR}/castfuse-config-version.cmake
  DESTINATION ${package_dir})

get_target_property(pc_private castfuse_static LINK_LIBRARIES)
list(TRANSFORM pc_private PREPEND -l REGEX "^[a-zA-Z]")
list(JOIN pc_private " " pc_private)
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/castfuse.pc.in castfuse.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/castfuse.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
