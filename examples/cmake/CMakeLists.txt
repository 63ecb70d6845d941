# Compiles the example CNN as part of a build, with an installed Tunesmith:
#
#   tune examples/small_cnn/model.onnx --trials 100 --db examples/cmake/tune.db
#   cmake -S examples/cmake -B out/cmake && cmake --build out/cmake && out/cmake/classify

cmake_minimum_required(VERSION 3.20)
project(Classify LANGUAGES C)

find_package(Tunesmith 0.1 REQUIRED)
tunesmith_add_model(small_cnn MODEL ../small_cnn/model.onnx DB tune.db NAME model REQUIRE_TUNED)

add_executable(classify ../small_cnn/classify.c)
target_link_libraries(classify PRIVATE small_cnn)
