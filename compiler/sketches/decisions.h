#pragma once

#include "compiler/sketches/sketch.h"

namespace tunesmith {

// What a schedule's text calls a field of a sketch's choices, and the values that it may have.
template <typename Choices>
struct NamedDecision {
  std::string_view name;
  int64_t Choices::* field;
  std::vector<int64_t> values;  // Ascending.
};

template <typename Choices>
using Decisions = std::vector<NamedDecision<Choices>>;

inline std::vector<int64_t> UpTo(int64_t most) {
  std::vector<int64_t> values;
  for (int64_t value = 1; value <= most; ++value) values.push_back(value);
  return values;
}

inline std::vector<int64_t> PowersOfTwo(int64_t least, int64_t most) {
  std::vector<int64_t> values;
  for (int64_t value = least; value <= most; value *= 2) values.push_back(value);
  return values;
}

// `S` has a struct `Choices`, `kName`, `kVersion` and `Declare()`, and Sketch's other methods for
// that struct. Without ArithmeticShare, it makes every multiplication.
template <typename S>
class SketchWithNamedChoices final : public Sketch {
 public:
  explicit SketchWithNamedChoices(S sketch)
      : sketch_(std::move(sketch)), named_(sketch_.Declare()) {}

  std::string_view name() const override { return S::kName; }
  int version() const override { return S::kVersion; }

  std::vector<Decision> Decisions() const override {
    std::vector<Decision> decisions;
    for (const auto& named : named_) decisions.push_back({named.name, named.values});
    return decisions;
  }

  void Legalize(ChoiceList& list) const override {
    Choices choices = Named(list);
    sketch_.Legalize(choices);
    for (size_t index = 0; index < list.size(); ++index) list[index] = choices.*named_[index].field;
  }

  double EstimateCycles(const ChoiceList& list) const override {
    return sketch_.EstimateCycles(Named(list));
  }

  Program Lower(const ChoiceList& list) const override { return sketch_.Lower(Named(list)); }

  double ArithmeticShare([[maybe_unused]] const ChoiceList& list) const override {
    if constexpr (requires { &S::ArithmeticShare; }) return sketch_.ArithmeticShare(Named(list));
    return 1;
  }

 private:
  using Choices = typename S::Choices;

  Choices Named(const ChoiceList& list) const {
    Choices choices{};
    for (size_t index = 0; index < list.size(); ++index) choices.*named_[index].field = list[index];
    return choices;
  }

  S sketch_;
  std::vector<NamedDecision<Choices>> named_;
};

template <typename S>
std::unique_ptr<Sketch> MakeSketch(S sketch) {
  return std::make_unique<SketchWithNamedChoices<S>>(std::move(sketch));
}

}  // namespace tunesmith
