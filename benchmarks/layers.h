#pragma once

#include "compiler/pipeline.h"

namespace tunesmith {

// A channels-last convolution that keeps the image's size, but for its stride. A matrix product is
// a convolution of one tap.
struct Layer {
  const char* name;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t filters;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t groups = 1;

  int64_t Output(int64_t size) const { return (size - 1) / stride + 1; }
  Dims Image() const { return {1, height, width, channels}; }
  Dims Weights() const { return {filters, channels / groups, taps, taps}; }
  double Flops() const {
    return 2 * static_cast<double>(Output(height) * Output(width) * CheckedElementCount(Weights()));
  }
};

constexpr Layer kLayers[] = {
    {"dense_1x2048x1000", 1, 1, 2048, 1000},
    {"dense_128x768x3072", 128, 1, 768, 3072},
    {"pointwise_56x56x64x256", 56, 56, 64, 256},
    {"conv3x3_56x56x64", 56, 56, 64, 64, 3},
    {"conv3x3_14x14x256", 14, 14, 256, 256, 3},
    {"conv3x3_stride2_28x28x256", 28, 28, 256, 256, 3, 2},
    {"conv5x5_35x35x48x64", 35, 35, 48, 64, 5},
    {"depthwise3x3_28x28x192", 28, 28, 192, 192, 3, 1, 192},
};

Tensor Noise(const Dims& dims);

Model ModelOf(const Layer& layer);

}  // namespace tunesmith
