# The half that decides which nodes to claim. It is in `tune`, with the compiler.
file(GLOB sources CONFIGURE_DEPENDS partition/*.cc)
add_library(tunesmith_partition ${sources})
target_link_libraries(tunesmith_partition PUBLIC tunesmith_compiler PRIVATE onnx_messages)

set(TUNESMITH_PROVIDER AUTO CACHE STRING
    "Build the provider for ONNX Runtime: ON, OFF, or AUTO for if its headers are found")
if(NOT TUNESMITH_PROVIDER)
  return()
endif()

# Where scripts/onnxruntime-headers puts them. This file is new in 1.24, the oldest that will do.
set(fetched tunesmith/onnxruntime-1.24.2/include)
find_path(ONNXRUNTIME_HEADERS onnxruntime_env_config_keys.h
  HINTS $ENV{XDG_CACHE_HOME}/${fetched} $ENV{HOME}/.cache/${fetched}
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_path(PROTOZERO_HEADERS protozero/pbf_writer.hpp)
if(NOT ONNXRUNTIME_HEADERS OR NOT PROTOZERO_HEADERS)
  set(level FATAL_ERROR)
  if(TUNESMITH_PROVIDER STREQUAL AUTO)
    set(level WARNING)
  endif()
  message(${level} "The provider for ONNX Runtime cannot be built. It needs libprotozero-dev, and "
                   "the headers of ONNX Runtime 1.24 or later: run scripts/onnxruntime-headers, "
                   "or give -DONNXRUNTIME_HEADERS=DIR.")
  return()
endif()

# The half that ONNX Runtime loads into its user's process.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tunesmith-provider MODULE ${sources})
target_compile_definitions(tunesmith-provider PRIVATE TUNESMITH_VERSION="${PROJECT_VERSION}")
target_include_directories(tunesmith-provider SYSTEM
  PRIVATE ${ONNXRUNTIME_HEADERS} ${PROTOZERO_HEADERS})
target_link_libraries(tunesmith-provider PRIVATE tunesmith_cache nlohmann_json::nlohmann_json)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(tunesmith-provider
  PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined LINKER:--as-needed)
set_target_properties(tunesmith-provider PROPERTIES
  OUTPUT_NAME tunesmith_provider
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${exports})
