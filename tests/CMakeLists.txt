add_subdirectory(fuzz)

set(TUNESMITH_TEST_PYTHON "" CACHE FILEPATH "A Python with the packages of tests/requirements.txt")
if(NOT TUNESMITH_TEST_PYTHON)
  # scripts/test sets it, after installing what the tests need.
  return()
endif()

find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB harness CONFIGURE_DEPENDS harness/*.cc)
add_library(test_harness ${harness})
target_compile_options(test_harness PRIVATE -O0)
target_link_libraries(test_harness PUBLIC tunesmith_client GTest::gtest rapidcheck)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
list(FILTER sources EXCLUDE REGEX "^cuda/")
add_executable(unit-tests ${sources})
set_source_files_properties(compiler/from_key_test.cc compiler/manual_test.cc
  compiler/sketch_versions_test.cc
  PROPERTIES COMPILE_DEFINITIONS
  "TUNESMITH_SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\";TUNESMITH_BUILD_FOLDER=\"${PROJECT_BINARY_DIR}\"")
target_compile_options(unit-tests PRIVATE -O0)
target_link_libraries(unit-tests PRIVATE test_harness GTest::gmock_main)
add_dependencies(unit-tests tune-worker)
gtest_discover_tests(unit-tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 900)

add_executable(check-keys compiler/check_keys.cc harness/round_trip.cc)
target_link_libraries(check-keys PRIVATE tunesmith_compiler)

add_subdirectory(cuda)

# What scripts/sanitize runs under TSan, which would take gRPC's own locking for races.
add_executable(thread-tests EXCLUDE_FROM_ALL
  runtime/pool_test.cc server/file_cache_test.cc server/fleet_test.cc server/shared_store_test.cc)
target_link_libraries(thread-tests PRIVATE tunesmith_server GTest::gmock_main)

# The Python tests use the programs and the compiled libraries as a user would.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(script ${scripts})
  add_test(NAME ${script} COMMAND ${TUNESMITH_TEST_PYTHON} -B -m pytest -q ${script}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${script} PROPERTIES ENVIRONMENT TUNE=$<TARGET_FILE:tune> TIMEOUT 1200)
endforeach()

# Far too small to time anything. It fails if a trial is lost or stored twice.
add_test(NAME service-load COMMAND service-load ${PROJECT_SOURCE_DIR}/examples/small_cnn/model.onnx
                                   --records 1000 --workers 20 --seconds 1)
set_tests_properties(service-load PROPERTIES TIMEOUT 900)
