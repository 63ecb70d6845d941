file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(tunesmith_compiler ${sources})
tunesmith_embed(tunesmith_compiler DlpackHeader ${DLPACK_HEADER})
tunesmith_embed(tunesmith_compiler CudaPrelude ${CMAKE_CURRENT_SOURCE_DIR}/cuda/prelude.cuh)
target_link_libraries(tunesmith_compiler
  PUBLIC tunesmith_support tunesmith_runtime
  PRIVATE tunesmith_runtime_objects llvm onnx_messages nlohmann_json::nlohmann_json)
set_source_files_properties(library/link.cc
  PROPERTIES COMPILE_DEFINITIONS TUNESMITH_LINKER="${LLD_PROGRAM}")
