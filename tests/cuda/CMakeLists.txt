# Found in place of NVIDIA's driver by whatever runs with this folder in LD_LIBRARY_PATH.
set(stand_in_folder ${PROJECT_BINARY_DIR}/stand-in)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS stand_in/*.cc)
add_library(stand-in-driver MODULE ${sources})
set_target_properties(stand-in-driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder})
# Whatever else a build has left there would hide the real NVRTC.
file(REMOVE ${stand_in_folder}/libnvrtc.so.13)
# The interpreter's loops over a warp's lanes have to vectorise, and to round as they are written.
target_compile_options(stand-in-driver PRIVATE -O3 -ffp-contract=off -fno-math-errno
                       -fno-trapping-math -fno-strict-aliasing -fno-semantic-interposition)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(stand-in-driver PRIVATE -march=x86-64-v3)
endif()

# The same program tests a real GPU when it is run without the stand-in.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
list(REMOVE_ITEM sources compile_test.cc driver_test.cc)
add_executable(gpu-tests ${sources})
target_compile_options(gpu-tests PRIVATE -O0)
target_link_libraries(gpu-tests PRIVATE test_harness GTest::gmock_main)
add_dependencies(gpu-tests tune-worker stand-in-driver)
gtest_discover_tests(gpu-tests DISCOVERY_MODE PRE_TEST
                     PROPERTIES TIMEOUT 900 ENVIRONMENT LD_LIBRARY_PATH=${stand_in_folder})

# These need no device. They hold the kernels and the driver's interface to the CUDA toolkit, and
# are skipped where there is none.
target_sources(unit-tests PRIVATE compile_test.cc)

if(CUDA_HEADERS)
  target_include_directories(unit-tests SYSTEM PRIVATE ${CUDA_HEADERS})
endif()
target_sources(unit-tests PRIVATE driver_test.cc)
