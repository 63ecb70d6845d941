// Every variant is right at every size. It only expects that of its sample, and so has the tiles
// and the tasks that suit it. All read one packing of the weights, as one of them would have it.

#include "compiler/sketches/by_size.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "compiler/backend.h"
#include "compiler/expr/size.h"
#include "compiler/loops/inline.h"
#include "compiler/sketches/ensemble.h"

namespace tunesmith {
namespace {

using Variants = std::vector<Ensemble::Member>;

// A sketch whose decisions about packing are made.
class PackedAs final : public Sketch {
 public:
  PackedAs(const Sketch& sketch, const ChoiceList& leader)
      : Sketch(sketch.name(), sketch.version(), Narrowed(sketch.decisions(), leader)),
        sketch_(sketch) {}

  bool Allows(const ChoiceList& choices) const {
    return std::ranges::equal(choices, decisions(), [](int64_t choice, const Decision& decision) {
      return !decision.packs || choice == decision.values[0];
    });
  }

  void Legalize(ChoiceList& choices) const override { sketch_.Legalize(choices); }
  double EstimateCycles(const ChoiceList& choices) const override {
    return Allows(choices) ? sketch_.EstimateCycles(choices) : HUGE_VAL;
  }
  Program Lower(const ChoiceList& choices) const override { return sketch_.Lower(choices); }

 private:
  static std::vector<Decision> Narrowed(std::vector<Decision> decisions, const ChoiceList& leader) {
    for (size_t index = 0; index < decisions.size(); ++index) {
      if (decisions[index].packs) decisions[index].values = {leader[index]};
    }
    return decisions;
  }

  const Sketch& sketch_;
};

// Those of the first winner that is of the sketch, and packs as it must.
std::optional<ChoiceList> WinnerFor(const PackedAs& sketch, const Sketch& free,
                                    const std::vector<Schedule>& winners) {
  for (const Schedule& winner : winners) {
    if (winner.sketch != sketch.name()) continue;
    ChoiceList choices = free.ChoicesNear(winner);
    sketch.Legalize(choices);
    if (sketch.Allows(choices)) return choices;
  }
  return std::nullopt;
}

// The best near `own`, which the sketch would have if it were free.
ChoiceList GuessFor(const PackedAs& sketch, ChoiceList own) {
  if (sketch.Allows(own)) return own;
  for (size_t index = 0; index < own.size(); ++index)
    own[index] = sketch.decisions()[index].Nearest(own[index]);
  sketch.Legalize(own);
  return Descend(sketch, own);
}

// That of the variants, if they have one.
std::string NameOf(const Ensemble& variants) {
  const std::string& first = variants.members().front().sketch->name();
  return first == variants.members().back().sketch->name() ? first : "by_size:" + variants.Name();
}

bool PackAlike(const Packing& a, const Packing& b) {
  return a.operand == b.operand && ToString(a.kernel) == ToString(b.kernel);
}

// Only those are ever packed.
bool SumsWeights(const Workload& workload) {
  return std::ranges::any_of(workload.stages, [&](const Stage& stage) {
    return stage.term.defined() &&
           std::ranges::any_of(FindAll(stage.term, Op::kRead), [&](const Expr& read) {
             return workload.operands[SourceOf(read)].role == Operand::Role::kConstant;
           });
  });
}

class BySizeSketch final : public Sketch {
 public:
  BySizeSketch(Workload workload, Ensemble variants)
      : Sketch(NameOf(variants), variants.Version(), variants.Decisions()),
        workload_(std::move(workload)),
        variants_(std::move(variants)) {
    for (const auto& [part, sketch] : variants_.members())
      bulks_.push_back(static_cast<double>(Typical(BulkOf(part.workload))));
  }

  // The last variant holds the shared choices. Legalizing only ever lowers one, so this settles.
  void Legalize(ChoiceList& choices) const override {
    const size_t count = variants_.members().back().sketch->decisions().size();
    for (ChoiceList before; before != choices;) {
      before = choices;
      for (size_t index = 0; index < choices.size(); ++index) {
        if (decisions()[index].packs)
          choices[index] = choices[choices.size() - count + index % count];
      }
      variants_.Legalize(choices);
      for (size_t index = 0; index < choices.size(); ++index) {
        if (!decisions()[index].packs) continue;
        int64_t& led = choices[choices.size() - count + index % count];
        led = std::min(led, choices[index]);
      }
    }
  }

  ChoiceList Favourite() const override { return FromWinners(Winners(bulks_.size())); }

  ChoiceList FromWinners(const Winners& measured) const override {
    const Winners winners = WithoutCloseFits(measured);
    const Variants& variants = variants_.members();
    std::vector<ChoiceList> free;
    for (const auto& [part, sketch] : variants)
      free.push_back(sketch->FromWinners({winners[free.size()]}));
    // A packing under which more variants have been measured comes before a better estimate.
    std::set<std::tuple<int, double, ChoiceList>> ways;
    for (const ChoiceList& leader : free) {
      ChoiceList choices;
      int guesses = 0;
      for (size_t index = 0; index < free.size(); ++index) {
        const PackedAs sketch(*variants[index].sketch, leader);
        const std::optional<ChoiceList> winner =
            WinnerFor(sketch, *variants[index].sketch, winners[index]);
        guesses += winner ? 0 : 1;
        std::ranges::copy(winner ? *winner : GuessFor(sketch, free[index]),
                          std::back_inserter(choices));
      }
      Legalize(choices);
      ways.emplace(guesses, EstimateCycles(choices), choices);
    }
    return std::get<ChoiceList>(*ways.begin());
  }

  const std::string& NameAt(size_t sample) const override {
    return variants_.members()[sample].sketch->name();
  }

  // Each size counts alike, however little time it takes.
  double EstimateCycles(const ChoiceList& choices) const override {
    double logarithms = 0;
    for (const double cycles : variants_.EstimateCycles(choices)) logarithms += std::log(cycles);
    return std::exp(logarithms / static_cast<double>(bulks_.size()));
  }

  Program Lower(const ChoiceList& choices) const override {
    const std::vector<ChoiceList> lists = variants_.Divide(choices);
    Program whole;
    for (size_t index = lists.size(); index-- > 0;) {
      const Program variant = variants_.members()[index].sketch->Lower(lists[index]);
      if (index + 1 == lists.size()) {
        whole.packings = variant.packings;
        whole.kernel = {{variant.kernel.buffers.begin(),
                         variant.kernel.buffers.begin() + ArgumentCount(workload_)},
                        workload_.sizes};
      }
      Check(std::ranges::equal(variant.packings, whole.packings, PackAlike),
            "the variants of a kernel pack their weights differently");
      AddVariant(whole.kernel, variant.kernel, Suits(index));
    }
    return whole;
  }

 private:
  // A product's winner at a few rows owes it to tiles that fit just so many, and may take half as
  // long again with one more. The estimate allows for any count.
  Winners WithoutCloseFits(Winners winners) const {
    constexpr double kFewRows = 32;
    for (size_t index = 0; index < winners.size(); ++index) {
      if (SumsWeights(workload_) && bulks_[index] > 1 && bulks_[index] < kFewRows)
        winners[index].clear();
    }
    return winners;
  }

  // Code for more rows does better on fewer than the reverse, so the line is nearer the lower.
  Expr Suits(size_t variant) const {
    if (variant + 1 == bulks_.size()) return Bool(true);
    const double line = bulks_[variant] * std::cbrt(bulks_[variant + 1] / bulks_[variant]);
    return LessEqual(BulkOf(workload_), static_cast<int64_t>(line));
  }

  // Puts it before those that are there. They all use the same scratch.
  void AddVariant(Kernel& whole, const Kernel& variant, const Expr& condition) const {
    Inlining inlining{.sizes = Bind(variant.sizes, whole.sizes)};
    for (int index = 0; index < variant.buffers.size(); ++index) {
      const bool is_argument = index < ArgumentCount(workload_);
      inlining.buffers.push_back({is_argument ? index : static_cast<int>(whole.buffers.size())});
      if (is_argument) continue;
      KernelBuffer& buffer = whole.buffers.emplace_back(variant.buffers[index]);
      buffer.offset = Substitute(buffer.offset, inlining.sizes);
    }
    Block body = inlining.Apply(variant.body);
    whole.body = IsInteger(condition, 1) ? body : Block{If{condition, body, std::move(whole.body)}};
    const Expr scratch = Substitute(variant.scratch_bytes, inlining.sizes);
    if (!Same(scratch, whole.scratch_bytes))
      whole.scratch_bytes = Select(condition, scratch, whole.scratch_bytes);
  }

  Workload workload_;
  Ensemble variants_;
  std::vector<double> bulks_;  // Of their samples.
};

// The last variant serves all larger sizes too, and only strips or a running softmax then keep
// attention's memory from growing with their square. The plain sketch stays, as a witness against
// a faulty one.
void DropWholeScores(const Workload& workload, const Target& target, Variants& last) {
  const auto is_bounded = [](const auto& member) {
    return member.sketch->name().starts_with("strips:") || member.sketch->name() == "gpu_attention";
  };
  if (std::ranges::count_if(workload.stages, IsProduct) < 2 ||
      std::ranges::none_of(last, is_bounded))
    return;
  std::erase_if(last, [&](const auto& member) {
    return !is_bounded(member) &&
           member.sketch->name() != BackendOf(target).plain_schedule().sketch;
  });
}

Variants VariantsFor(const Dims& sample, const Workload& workload, const Target& target,
                     ComposeSketches* fit) {
  Exprs sizes;
  for (const Expr& size : workload.sizes) sizes.push_back(Expecting(size, sample[sizes.size()]));
  const Part part{WithSizes(workload, sizes)};
  Variants variants;
  for (std::unique_ptr<Sketch>& sketch : fit(part.workload, target))
    variants.push_back({part, std::move(sketch)});
  return variants;
}

Ensemble::Member Fastest(const Variants& variants) {
  std::vector<double> cycles;
  for (const auto& [part, sketch] : variants)
    cycles.push_back(sketch->EstimateCycles(sketch->Favourite()));
  return variants[std::ranges::min_element(cycles) - cycles.begin()];
}

}  // namespace

Sketches ComposeBySize(const Workload& workload, const Target& target, ComposeSketches* fit) {
  std::vector<Variants> by_sample;
  for (const Dims& sample : workload.samples)
    by_sample.push_back(VariantsFor(sample, workload, target, fit));

  // Attention for one query is no work for a product's tiles, and has no weights to share.
  std::optional<Ensemble::Member> smallest;
  if (!SumsWeights(workload)) {
    if (by_sample.size() > 1) smallest = Fastest(by_sample[0]);
    DropWholeScores(workload, target, by_sample.back());
  }

  Sketches sketches;
  const auto add = [&](const std::string& name, Variants way) {
    while (way.size() < by_sample.size()) {
      const Variants& fitting = by_sample[way.size()];
      const auto variant = std::ranges::find(
          fitting, name, [](const auto& member) { return member.sketch->name(); });
      if (variant == fitting.end()) return;
      way.push_back(*variant);
    }
    sketches.push_back(std::make_unique<BySizeSketch>(workload, Ensemble(std::move(way))));
  };
  for (const auto& [part, sketch] : by_sample.back()) {
    add(sketch->name(), {});
    if (smallest && smallest->sketch->name() != sketch->name()) add(sketch->name(), {*smallest});
  }
  return sketches;
}

}  // namespace tunesmith
