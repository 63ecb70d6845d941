add_executable(service-load service_load.cc)
target_link_libraries(service-load PRIVATE tunesmith_client CLI11::CLI11)
add_dependencies(service-load tune)
