# Found in place of NVIDIA's libraries by whatever runs with this folder in LD_LIBRARY_PATH.
set(stand_in_folder ${PROJECT_BINARY_DIR}/stand-in)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS stand_in/*.cc)
list(FILTER sources EXCLUDE REGEX "/nvrtc.cc$")
add_library(stand-in-driver MODULE ${sources})
find_library(BOOST_CONTEXT boost_context REQUIRED)
target_link_libraries(stand-in-driver PRIVATE ${BOOST_CONTEXT})
add_library(stand-in-nvrtc MODULE stand_in/nvrtc.cc)
target_compile_definitions(stand-in-nvrtc PRIVATE STAND_IN_COMPILER="${CMAKE_CXX_COMPILER}"
                           STAND_IN_SHIM="${CMAKE_CURRENT_SOURCE_DIR}/stand_in/shim.cuh")
set_target_properties(stand-in-driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
set_target_properties(stand-in-nvrtc PROPERTIES OUTPUT_NAME nvrtc SUFFIX .so.13)
set_target_properties(stand-in-driver stand-in-nvrtc
                      PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder})

# The same program tests a real GPU when it is run without the stand-in.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
list(REMOVE_ITEM sources compile_test.cc driver_test.cc)
add_executable(gpu-tests ${sources})
target_compile_options(gpu-tests PRIVATE -O0)
target_link_libraries(gpu-tests PRIVATE test_harness GTest::gmock_main)
add_dependencies(gpu-tests tune-worker stand-in-driver stand-in-nvrtc)
gtest_discover_tests(gpu-tests DISCOVERY_MODE PRE_TEST
                     PROPERTIES TIMEOUT 900 ENVIRONMENT LD_LIBRARY_PATH=${stand_in_folder})

# These need no device. They hold the kernels and the driver's interface to the CUDA toolkit, and
# are skipped where there is none.
target_sources(unit-tests PRIVATE compile_test.cc)

if(CUDA_HEADERS)
  target_include_directories(unit-tests SYSTEM PRIVATE ${CUDA_HEADERS})
endif()
target_sources(unit-tests PRIVATE driver_test.cc)
