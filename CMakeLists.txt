cmake_minimum_required(VERSION 3.25)
# LLVM's package files need the C language.
project(Tunesmith VERSION 0.1.0 LANGUAGES C CXX)

option(TUNESMITH_TESTS "Build the tests" ON)
option(TUNESMITH_WERROR "Treat compiler warnings as errors" OFF)
option(TUNESMITH_FUZZ "Build the fuzzers, with Clang and sanitizers" OFF)
set(TUNESMITH_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)

set(TUNESMITH_WARNINGS -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-sign-compare)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string's operator+ (its bug 105329).
  list(APPEND TUNESMITH_WARNINGS -Wno-restrict)
endif()
if(TUNESMITH_WERROR)
  list(APPEND TUNESMITH_WARNINGS -Werror)
endif()
add_compile_options(${TUNESMITH_WARNINGS})
if(TUNESMITH_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  set(TUNESMITH_SANITIZE address,undefined)
endif()
if(TUNESMITH_SANITIZE)
  add_compile_options(-O1 -g1 -D_GLIBCXX_ASSERTIONS -fno-sanitize-recover=all
                      -fsanitize=${TUNESMITH_SANITIZE})
  add_link_options(-fsanitize=${TUNESMITH_SANITIZE})
endif()
include_directories(${PROJECT_SOURCE_DIR})

foreach(folder support runtime cache compiler search measure tunedb scheduler proto server
               provider client)
  add_subdirectory(${folder})
endforeach()
include(cmake/Install.cmake)

if(TUNESMITH_TESTS)
  enable_testing()
  add_subdirectory(benchmarks)
  add_subdirectory(tests)
endif()
