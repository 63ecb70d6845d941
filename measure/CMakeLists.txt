file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tunesmith_measure ${sources})
target_link_libraries(tunesmith_measure
  PUBLIC tunesmith_support tunesmith_runtime
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::seccomp ${CMAKE_DL_LIBS})
