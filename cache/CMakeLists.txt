# This code is loaded into users' processes, so it stays clear of LLVM, gRPC and SQLite.
add_library(tunesmith_cache digest.cc file_digest.cc find_library.cc folder.cc program.cc)
target_link_libraries(tunesmith_cache
  PUBLIC tunesmith_support tunesmith_runtime
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto ${CMAKE_DL_LIBS})
set_target_properties(tunesmith_cache tunesmith_support tunesmith_runtime
  PROPERTIES POSITION_INDEPENDENT_CODE ON)

# What the Python package loads.
add_library(tunesmith-cache MODULE api.cc)
target_link_libraries(tunesmith-cache PRIVATE tunesmith_cache)
target_link_options(tunesmith-cache PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
set_target_properties(tunesmith-cache PROPERTIES
  OUTPUT_NAME tunesmith_cache
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  CXX_VISIBILITY_PRESET hidden)
