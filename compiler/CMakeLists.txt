file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(tunesmith_compiler ${sources})
tunesmith_embed(tunesmith_compiler DlpackHeader ${DLPACK_HEADER})
target_link_libraries(tunesmith_compiler
  PUBLIC tunesmith_support tunesmith_runtime
  PRIVATE tunesmith_runtime_objects llvm lld onnx_messages nlohmann_json::nlohmann_json)
