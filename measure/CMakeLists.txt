add_library(tunesmith_measure
  cache_state.cc child.cc guarded_buffer.cc local_measurer.cc test_bench.cc wire.cc)
target_link_libraries(tunesmith_measure
  PUBLIC tunesmith_support tunesmith_runtime
  PRIVATE nlohmann_json::nlohmann_json)
