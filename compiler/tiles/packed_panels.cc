#include "compiler/tiles/packed_panels.h"

#include "compiler/expr/size.h"
#include "compiler/loops/vectorize.h"
#include "runtime/kernel.h"

namespace tunesmith {
namespace {

// Steps between streams. Without them, a round depth has all reach the end of a page at once.
constexpr int64_t kStreamGap = 9;
constexpr int64_t kElementsWorthATask = 16384;

Expr WithinPanel(const PackedPanels& packed, const Expr& step, const Expr& vector) {
  return packed.streams ? (vector * (packed.depth + kStreamGap) + step) * packed.lanes
                        : step * packed.width + vector * packed.lanes;
}

Expr ElementsAt(const PackedPanels& packed, const Expr& place) {
  return Ramp(place * packed.group, 1, packed.lanes * packed.group);
}

Expr VectorAt(const PackedPanels& packed, const Expr& place) {
  return Load(packed.buffer, packed.dtype, ElementsAt(packed, place));
}

// Writes the loops that fill `packed` from `factor`.
class Packer {
 public:
  Packer(LoopBuilder& loops, Matrices factor, const Panels& panels, PackedPanels packed,
         bool in_a_hurry)
      : loops_(loops),
        factor_(std::move(factor)),
        panels_(panels),
        packed_(std::move(packed)),
        in_a_hurry_(in_a_hurry) {}

  void FillPanel(const Expr& index) const {
    const Expr across = panels_.CountAtRunTime();
    const Expr item = index / across;
    const Expr panel = index % across;
    const Axes steps = InGroups(factor_.depth, packed_.group);
    loops_.For(steps, [&](const Bindings& point) {
      const Expr step = Substitute(Ravel(VariablesOf(steps), ExtentsOf(steps)), point);
      loops_.For("vector", panels_.width / packed_.lanes, [&](const Expr& vector) {
        (this->*(packed_.group == 1 ? &Packer::FillVector : &Packer::FillGroups))(
            packed_.Locate(item * across + panel, step, vector),
            {panels_.ColumnOf(panel, vector * packed_.lanes), packed_.lanes},
            point + PointAt(factor_.batch, item));
      });
    });
    if (packed_.left_offset != 0) AddUpColumns(index);
  }

 private:
  bool AreWhole() const {
    return panels_.overlapped.defined() || panels_.columns % panels_.width == 0;
  }

  Expr Guarded(const Expr& guard) const {
    return Load(SourceOf(factor_.load), packed_.dtype, factor_.load.arg(0), guard, 0);
  }

  void FillVector(const Expr& place, const Piece& piece, const Bindings& point) const {
    const Expr& column = factor_.column.variable;
    const auto store = [&](const Expr& value) {
      loops_.Store(packed_.buffer, ElementsAt(packed_, place),
                   Vectorize(value, column, piece, point));
    };
    if (AreWhole()) return store(factor_.load);
    // A masked gather is several times as slow as a plain one.
    loops_.If(
        LessEqual(piece.start + piece.lanes, panels_.columns), [&] { store(factor_.load); },
        [&] {
          loops_.If(
              Less(piece.start, panels_.columns),
              [&] { store(Guarded(Less(column, panels_.columns))); },
              [&] { store(Constant(Type{packed_.dtype}, 0)); });
        });
  }

  // Shuffles take long to compile, so weights go element by element.
  void FillGroups(const Expr& place, const Piece& piece, const Bindings& point) const {
    const int group = packed_.group;
    const Expr& column = factor_.column.variable;
    const Axis& run = factor_.depth.back();
    const auto at = [&](const Expr& e, const Expr& lane, const Expr& member) {
      const Bindings within = {{column, piece.start + lane},
                               {run.variable, run.variable * group + member}};
      return Substitute(Substitute(e, within), point);
    };
    const Expr inside =
        And(AreWhole() ? Bool(true) : Less(column, panels_.columns),
            IsInteger(run.extent % group, 0) ? Bool(true) : Less(run.variable, run.extent));
    const auto one_by_one = [&] {
      loops_.For("lane", piece.lanes, [&](const Expr& lane) {
        for (int member = 0; member < group; ++member) {
          loops_.Store(packed_.buffer, (place + lane) * group + member,
                       at(Guarded(inside), lane, member));
        }
      });
    };
    const Expr& index = factor_.load.arg(0);
    const std::optional<int64_t> across = FixedStrideOf(index, column);
    const std::optional<int64_t> down = FixedStrideOf(index, run.variable);
    if (!in_a_hurry_ || !across || !down) return one_by_one();
    const auto at_once = [&] {
      const Expr element = Ramp(0, 1, piece.lanes * group);
      const Expr pattern = element / group * *across + element % group * *down;
      loops_.Store(packed_.buffer, ElementsAt(packed_, place),
                   Load(SourceOf(factor_.load), packed_.dtype, at(index, 0, 0) + pattern));
    };
    loops_.If(at(inside, piece.lanes - 1, group - 1), at_once, one_by_one);
  }

  void AddUpColumns(const Expr& panel) const {
    const Expr ones = Constant({packed_.dtype, packed_.lanes * packed_.group}, 1);
    const int64_t last = packed_.depth - 1;
    loops_.For("vector", panels_.width / packed_.lanes, [&](const Expr& vector) {
      const Expr sums = loops_.Assignable("sums", Constant({DType::kI32, packed_.lanes}, 0));
      loops_.For("step", last, [&](const Expr& step) {
        loops_.Assign(sums,
                      Dot(sums, ones, VectorAt(packed_, packed_.Locate(panel, step, vector))));
      });
      loops_.Store(packed_.buffer, ElementsAt(packed_, packed_.Locate(panel, last, vector)),
                   Regroup(packed_.dtype, sums * packed_.left_offset));
    });
  }

  LoopBuilder& loops_;
  Matrices factor_;
  const Panels& panels_;
  PackedPanels packed_;
  bool in_a_hurry_;  // Each run packs anew.
};

}  // namespace

int64_t PackedPanels::PanelSize() const { return (streams ? depth + kStreamGap : depth) * width; }

Expr PackedPanels::Locate(const Expr& panel, const Expr& step, const Expr& vector) const {
  return panel * PanelSize() + WithinPanel(*this, step, vector) + start;
}

RightOperand PackedPanels::From(const Expr& first) const {
  const int bytes = SizeOf(dtype) * group;
  RightOperand operand{
      .locate = [*this, first](const Expr& panel,
                               const Expr& step) { return Locate(first + panel, step, 0); },
      .read =
          [*this](const Expr& from, const Expr& step, int vector) {
            const Expr elements =
                Cast(read_as, VectorAt(*this, from + WithinPanel(*this, step, vector)));
            return group == 1 ? elements : Regroup(DType::kI32, elements);
          },
      .prefetch =
          [*this, bytes](LoopBuilder& loops, const Expr& from, int64_t count) {
            for (int64_t done = 0; done < count; done += runtime::kAlignment / bytes)
              loops.Prefetch(buffer, (from + done) * group, Prefetch::Into::kSecondCache);
          },
      .look_ahead =
          [*this, bytes](LoopBuilder& loops, const Expr& from, const Expr& step, int64_t phase,
                         int vectors) {
            for (int vector = 0; vector < vectors; ++vector) {
              const int64_t passed = (streams ? phase : phase * vectors + vector) * lanes;
              if (passed * bytes % runtime::kAlignment != 0) continue;
              loops.Prefetch(buffer, (from + WithinPanel(*this, step, vector)) * group,
                             Prefetch::Into::kNearestCache);
            }
          }};
  if (left_offset == 0) return operand;
  operand.shortfall = [*this, first](const Expr& panel, int vector) {
    return Regroup(DType::kI32, VectorAt(*this, Locate(first + panel, depth - 1, vector)));
  };
  return operand;
}

Axes InGroups(Axes depth, int group) {
  depth.back().extent = (depth.back().extent + (group - 1)) / group;
  return depth;
}

PackedPanels PackPanels(ProgramBuilder& program, const Matrices& factor, const Panels& panels,
                        PackedPanels layout) {
  const int operand = SourceOf(factor.load);
  const Expr count = Product(ExtentsOf(factor.batch)) * panels.CountAtRunTime();
  layout.dtype = factor.load.dtype();
  layout.width = panels.width;
  layout.depth = AsInteger(Product(ExtentsOf(InGroups(factor.depth, layout.group)))).value() +
                 (layout.left_offset != 0 ? 1 : 0);
  const int64_t tasks = CeilDiv(std::max<int64_t>(Typical(count), 1) * layout.depth * layout.width,
                                kElementsWorthATask);
  const auto fill = [&](LoopBuilder& loops, int source, int destination) {
    Matrices original = factor;
    original.load = Load(source, layout.dtype, factor.load.arg(0));
    layout.buffer = destination;
    const Packer packer(loops, original, panels, layout,
                        !PacksAtCompileTime(program.workload(), operand));
    loops.ParallelFor("panel", count, tasks, [&](const Expr& index) { packer.FillPanel(index); });
  };
  layout.buffer = program.Pack(operand, count * (layout.PanelSize() * layout.group), fill);
  return layout;
}

}  // namespace tunesmith
