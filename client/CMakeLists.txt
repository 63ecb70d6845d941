file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(tunesmith_client ${sources})
tunesmith_embed(tunesmith_client ReportStyle ${CMAKE_CURRENT_SOURCE_DIR}/report/style.css)
target_link_libraries(tunesmith_client
  PUBLIC tunesmith_cache tunesmith_scheduler tunesmith_server nlohmann_json::nlohmann_json
  PRIVATE tunesmith_partition CLI11::CLI11 llvm)

add_executable(tune main.cc)
target_link_libraries(tune PRIVATE tunesmith_client)
add_dependencies(tune tune-worker tunesmith-cache)
