set(api tunesmith/v1/tuning)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/${api}.pb.cc ${generated}/${api}.pb.h
         ${generated}/${api}.grpc.pb.cc ${generated}/${api}.grpc.pb.h
  COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated}
          --grpc_out=${generated} --plugin=protoc-gen-grpc=${GRPC_PLUGIN} ${api}.proto
  DEPENDS ${api}.proto
  VERBATIM)

add_library(tunesmith_api ${generated}/${api}.pb.cc ${generated}/${api}.grpc.pb.cc)
target_include_directories(tunesmith_api SYSTEM PUBLIC ${generated})
target_link_libraries(tunesmith_api PUBLIC PkgConfig::grpc protobuf::libprotobuf)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tunesmith_proto ${sources})
target_link_libraries(tunesmith_proto PUBLIC tunesmith_support tunesmith_api PRIVATE OpenSSL::Crypto)
set_source_files_properties(protocol.cc
  PROPERTIES COMPILE_DEFINITIONS TUNESMITH_VERSION="${PROJECT_VERSION}")
