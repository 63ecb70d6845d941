#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/forms/parts.h"
#include "compiler/sketches/sketch.h"
#include "compiler/tiles/subprogram.h"

namespace tunesmith {

// A sketch for each part of a workload, with their decisions in one list. That of the second part
// which is called "rows" is "1.rows" there.
class Ensemble {
 public:
  struct Member {
    Part part;
    std::shared_ptr<const Sketch> sketch;
  };
  using Choices = std::span<const int64_t>;

  explicit Ensemble(std::vector<Member> members) : members_(std::move(members)) {}

  // For a part that one thread runs again and again: the first sketch that fits each.
  static Ensemble ForOneThread(std::vector<Part> parts, Target target, int64_t repeats);

  std::string Name() const;  // "contraction+window"
  int Version() const;       // It rises with any member's.
  std::vector<Sketch::Decision> Decisions() const;

  // The choices may be those of an ensemble for other sizes.
  void Legalize(std::span<int64_t> choices) const;
  ChoiceList Favourite() const;

  std::vector<double> EstimateCycles(Choices choices) const;  // Of each member.
  double ArithmeticShare(Choices choices) const;
  std::vector<Subprogram> Lower(ProgramBuilder& whole, Choices choices, int workers = 1) const;

  const std::vector<Member>& members() const { return members_; }

  std::vector<ChoiceList> Divide(Choices choices) const;  // Among the members.

 private:
  std::vector<Member> members_;
};

// The sketches that fit a part, without the one that fits everything if any other does.
std::vector<std::shared_ptr<const Sketch>> SketchesFor(const Part& part, const Target& target);

// A buffer for each operand that is an argument of some member: the whole's own, or scratch.
std::vector<Placement> PlaceOperands(ProgramBuilder& whole, const Workload& workload,
                                     const Ensemble& ensemble);

}  // namespace tunesmith
