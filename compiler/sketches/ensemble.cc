#include "compiler/sketches/ensemble.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backend.h"
#include "compiler/expr/size.h"

namespace tunesmith {

Ensemble Ensemble::ForOneThread(std::vector<Part> parts, Target target, int64_t repeats) {
  target.threads = 1;
  std::vector<Member> members;
  for (Part& part : parts) {
    part.workload.repeats = repeats;
    std::shared_ptr<const Sketch> sketch = SketchesFor(part, target).front();
    members.push_back({std::move(part), std::move(sketch)});
  }
  return Ensemble(std::move(members));
}

std::string Ensemble::Name() const {
  std::string name;
  for (const Member& member : members_) name += (name.empty() ? "" : "+") + member.sketch->name();
  return name;
}

int Ensemble::Version() const {
  int version = 0;
  for (const Member& member : members_) version += member.sketch->version();
  return version;
}

std::vector<Sketch::Decision> Ensemble::Decisions() const {
  std::vector<Sketch::Decision> decisions;
  for (size_t index = 0; index < members_.size(); ++index) {
    for (const auto& [name, values, packs] : members_[index].sketch->decisions())
      decisions.push_back({fmt::format("{}.{}", index, name), values, packs});
  }
  return decisions;
}

void Ensemble::Legalize(std::span<int64_t> choices) const {
  std::vector<ChoiceList> lists = Divide(choices);
  auto next = choices.begin();
  for (size_t index = 0; index < members_.size(); ++index) {
    const Sketch& sketch = *members_[index].sketch;
    ChoiceList& list = lists[index];
    for (size_t at = 0; at < list.size(); ++at) list[at] = sketch.decisions()[at].Nearest(list[at]);
    sketch.Legalize(list);
    next = std::ranges::copy(list, next).out;
  }
}

ChoiceList Ensemble::Favourite() const {
  ChoiceList choices;
  for (const Member& member : members_)
    std::ranges::copy(member.sketch->Favourite(), std::back_inserter(choices));
  return choices;
}

std::vector<double> Ensemble::EstimateCycles(Choices choices) const {
  std::vector<double> cycles;
  for (const ChoiceList& list : Divide(choices))
    cycles.push_back(members_[cycles.size()].sketch->EstimateCycles(list));
  return cycles;
}

double Ensemble::ArithmeticShare(Choices choices) const {
  const std::vector<ChoiceList> lists = Divide(choices);
  double all = 0;
  double spared = 0;
  for (size_t index = 0; index < members_.size(); ++index) {
    const auto& [part, sketch] = members_[index];
    const double terms =
        PointsIn(part.workload.stages[0].spatial + part.workload.stages[0].reduced);
    all += terms;
    spared += terms * (1 - sketch->ArithmeticShare(lists[index]));
  }
  return spared > 0 ? 1 - spared / all : 1;
}

std::vector<Subprogram> Ensemble::Lower(ProgramBuilder& whole, Choices choices, int workers) const {
  std::vector<Subprogram> programs;
  for (const ChoiceList& list : Divide(choices)) {
    const auto& [part, sketch] = members_[programs.size()];
    programs.emplace_back(whole, part, sketch->Lower(list), workers);
  }
  return programs;
}

std::vector<ChoiceList> Ensemble::Divide(Choices choices) const {
  std::vector<ChoiceList> lists;
  for (const Member& member : members_) {
    const Choices own = choices.first(member.sketch->decisions().size());
    lists.emplace_back(own.begin(), own.end());
    choices = choices.subspan(own.size());
  }
  return lists;
}

std::vector<std::shared_ptr<const Sketch>> SketchesFor(const Part& part, const Target& target) {
  std::vector<std::shared_ptr<const Sketch>> sketches;
  const auto fits = BackendOf(target).sketches;
  for (FitSketch* fit : fits) {
    if (fit == fits.back() && !sketches.empty()) break;
    if (std::unique_ptr<Sketch> sketch = fit(part.workload, target))
      sketches.push_back(std::move(sketch));
  }
  return sketches;
}

std::vector<Placement> PlaceOperands(ProgramBuilder& whole, const Workload& workload,
                                     const Ensemble& ensemble) {
  std::vector<Placement> buffers;
  for (int index = 0; index < workload.operands.size(); ++index) {
    const Operand& operand = workload.operands[index];
    const bool is_link = operand.role == Operand::Role::kTemporary &&
                         std::ranges::count(ensemble.members(), index, [](const auto& member) {
                           return member.part.operands[0];
                         }) > 0;
    buffers.push_back({is_link ? whole.loops().Scratch(operand.dtype, SpanOf(operand)) : index});
  }
  return buffers;
}

}  // namespace tunesmith
