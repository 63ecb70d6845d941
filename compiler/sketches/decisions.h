#pragma once

#include "compiler/sketches/sketch.h"

namespace tunesmith {

// What a schedule's text calls a field of a sketch's choices, and the values that it may have.
template <typename Choices>
struct NamedDecision {
  std::string_view name;
  int64_t Choices::* field;
  std::vector<int64_t> values;  // Ascending.
  bool packs = false;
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

// For a decision that TaskCount takes.
inline std::vector<int64_t> TasksPerThread(const Target& target) {
  if (target.threads == 1) return {0};
  return {0, 1, 4, 16};
}

// `S` has a struct `Choices`, `kName`, `kVersion` and `Declare()`, and Sketch's other methods for
// that struct. Without ArithmeticShare, it makes every multiplication.
template <typename S>
class SketchWithNamedChoices final : public Sketch {
 public:
  SketchWithNamedChoices(S sketch, const Decisions<typename S::Choices>& named)
      : Sketch(std::string(S::kName), S::kVersion, Unnamed(named)), sketch_(std::move(sketch)) {
    for (const auto& decision : named) fields_.push_back(decision.field);
  }

  void Legalize(ChoiceList& list) const override {
    Choices choices = Named(list);
    sketch_.Legalize(choices);
    for (size_t index = 0; index < list.size(); ++index) list[index] = choices.*fields_[index];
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

  static std::vector<Decision> Unnamed(const Decisions<Choices>& named) {
    std::vector<Decision> decisions;
    for (const auto& [name, field, values, packs] : named)
      decisions.push_back({std::string(name), values, packs});
    return decisions;
  }

  Choices Named(const ChoiceList& list) const {
    Choices choices{};
    for (size_t index = 0; index < list.size(); ++index) choices.*fields_[index] = list[index];
    return choices;
  }

  S sketch_;
  std::vector<int64_t Choices::*> fields_;
};

template <typename S>
std::unique_ptr<Sketch> MakeSketch(S sketch) {
  const auto decisions = sketch.Declare();
  return std::make_unique<SketchWithNamedChoices<S>>(std::move(sketch), decisions);
}

}  // namespace tunesmith
