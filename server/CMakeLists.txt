add_library(tunesmith_worker file_cache.cc log.cc worker.cc worker_hardware.cc)
target_link_libraries(tunesmith_worker PUBLIC tunesmith_proto tunesmith_measure)

add_executable(tune-worker worker_main.cc)
target_link_libraries(tune-worker PRIVATE tunesmith_worker CLI11::CLI11)

add_library(tunesmith_server
  credentials.cc database_calls.cc endpoint.cc fleet.cc fleet_calls.cc fleet_view.cc http_server.cc
  metrics.cc serve.cc shared_store.cc site.cc tokens.cc)
target_link_libraries(tunesmith_server
  PUBLIC tunesmith_worker tunesmith_tunedb
  PRIVATE OpenSSL::Crypto PkgConfig::microhttpd ${GRPC_REFLECTION} ${PROMETHEUS_CORE})
