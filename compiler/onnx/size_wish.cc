#include "compiler/onnx/size_wish.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include "support/text.h"

namespace tunesmith {

ShapeWish Exactly(const Dims& dims) {
  ShapeWish wish;
  for (const int64_t size : dims) wish.push_back({{size}});
  return wish;
}

std::string ToString(const SizeWish& wish) { return Join(wish.sizes, wish.is_range ? ".." : ","); }

std::string ToString(const ShapeWish& wish) {
  std::vector<std::string> dims;
  for (const SizeWish& dim : wish) dims.push_back(ToString(dim));
  return dims.empty() ? "[]" : Join(dims, "x");
}

SizeRole RoleOf(std::string name, size_t axis, size_t rank) {
  using enum SizeRole;
  constexpr std::pair<std::string_view, SizeRole> kWords[] = {
      {"batch", kBatch},  {"past", kPast},    {"seq", kLength},   {"len", kLength},
      {"step", kLength},  {"time", kLength},  {"token", kLength}, {"height", kPixels},
      {"width", kPixels}, {"sample", kAudio}, {"audio", kAudio}};
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const auto& [word, role] : kWords) {
    // Samples that come first are the items of a batch.
    if (name.find(word) != std::string::npos && (role != kAudio || axis + 1 == rank)) return role;
  }
  if (axis == 0 && rank > 1) return kBatch;
  return rank == 4 ? kPixels : kLength;
}

int64_t UsualSize(SizeRole role) {
  constexpr int64_t kSizes[] = {1, 128, 128, 224, 16000};
  return kSizes[static_cast<int>(role)];
}

Dims SamplesFor(SizeRole role, bool alone) {
  if (role == SizeRole::kLength) return {1, 16, 128};
  if (role == SizeRole::kBatch && alone) return {1, 32};
  return {UsualSize(role)};
}

// Each sample is a variant of every kernel, so a range gets few: at most a factor of eight apart,
// where four can do that.
Dims SamplesFor(const SizeWish& wish) {
  constexpr double kMostSteps = 3;
  std::set<int64_t> samples;
  for (const int64_t size : wish.sizes) samples.insert(std::max<int64_t>(size, 1));
  const auto least = static_cast<double>(*samples.begin());
  const double span = static_cast<double>(*samples.rbegin()) / least;
  const double steps = std::min(std::ceil(std::log2(span) / 3), kMostSteps);
  for (int step = 1; wish.is_range && step < steps; ++step)
    samples.insert(std::llround(least * std::pow(span, step / steps)));
  return {samples.begin(), samples.end()};
}

}  // namespace tunesmith
