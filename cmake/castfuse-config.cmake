# Defines castfuse::shared, castfuse::static, and castfuse::castfuse, which is the shared one.
include(${CMAKE_CURRENT_LIST_DIR}/castfuse-targets.cmake)
if(NOT TARGET castfuse::castfuse)
  add_library(castfuse::castfuse INTERFACE IMPORTED)
  set_target_properties(castfuse::castfuse PROPERTIES INTERFACE_LINK_LIBRARIES castfuse::shared)
endif()
