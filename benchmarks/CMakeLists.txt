add_executable(service-load service_load.cc)
target_link_libraries(service-load PRIVATE tunesmith_client CLI11::CLI11)
add_dependencies(service-load tune)

find_package(benchmark QUIET)
find_library(DNNL_LIBRARY dnnl)
if(benchmark_FOUND AND DNNL_LIBRARY)
  add_executable(kernels kernels.cc layers.cc)
  target_link_libraries(kernels PRIVATE tunesmith_client benchmark::benchmark ${DNNL_LIBRARY})
endif()

find_path(CUDNN_HEADERS cudnn.h HINTS ${CUDA_HEADERS})
if(CUDA_HEADERS AND CUDNN_HEADERS)
  add_executable(gpu-kernels gpu_kernels.cc gpu_peers.cc)
  target_include_directories(gpu-kernels SYSTEM PRIVATE ${CUDA_HEADERS} ${CUDNN_HEADERS})
  # cuDNN 9 deprecates the calls that try its algorithms one by one.
  target_compile_options(gpu-kernels PRIVATE -Wno-deprecated-declarations)
  target_link_libraries(gpu-kernels PRIVATE tunesmith_client CLI11::CLI11)
endif()
