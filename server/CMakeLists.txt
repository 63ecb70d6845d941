add_executable(tune-worker worker_main.cc)
target_link_libraries(tune-worker PRIVATE tunesmith_measure)
