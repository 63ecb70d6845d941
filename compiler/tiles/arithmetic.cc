#include "compiler/tiles/arithmetic.h"

#include <array>

#include "compiler/tiles/costs.h"
#include "compiler/tiles/packed_panels.h"
#include "runtime/kernel.h"

namespace tunesmith {
namespace {

using enum DType;

struct Way {
  MicroKernel kernel;
  DType left;
  DType right;
};

// By dot products, if the target has them for these factors.
std::optional<Way> InGroupsFor(const Contraction& form, const Target& target) {
  if (form.has_open_depth()) return std::nullopt;
  const std::array types = {form.nest.term.dtype(), form.a.dtype(), form.b.dtype()};
  const auto has = [&](CpuFeature feature) { return (target.features & feature) != 0; };
  // What a last group takes from past the depth could be an infinity.
  if (types == std::array{kF32, kBF16, kBF16} && has(kBfloat16Dots) &&
      IsInteger(form.nest.reduced.back().extent % 2, 0))
    return Way{Bfloat16Dots(target.lanes), kBF16, kBF16};

  if (types != std::array{kI32, kU8, kI8}) return std::nullopt;
  if (has(kByteDots) && target.isa == Isa::kNeon &&
      IsInteger(form.nest.reduced.back().extent % ByteMatrices().group, 0))
    return Way{ByteMatrices(), kU8, kI8};
  if (has(kByteDots)) return Way{ByteDots(target.lanes), kU8, kI8};
  if (has(kSignedByteDots)) return Way{SignedByteDots(target.lanes), kU8, kI8};
  if (target.isa == Isa::kNeon) return std::nullopt;
  const int64_t bound = form.workload.operands[SourceOf(form.b)].bound;
  if (bound != 0 && bound <= kSmallBytes) return Way{SmallByteDots(target.lanes), kU8, kI8};
  return Way{ShortDots(target.lanes), kI16, kI16};
}

std::optional<Way> OneByOneFor(DType sums, const Target& target) {
  const int lanes = LanesOf(target, sums);
  if (IsFloat(sums)) return Way{FusedMultiplyAdd(sums, lanes), sums, sums};
  if (SizeOf(sums) == 4) return Way{MultiplyThenAdd(sums, lanes), sums, sums};
  return std::nullopt;
}

}  // namespace

BlockedProduct::Factors Arithmetic::Factors(ProgramBuilder& program, const Panels& panels,
                                            bool streams) const {
  const int lanes = kernel.sums.lanes;
  const auto left = [this](const Axes& rows, const Slices& slices, const Bindings& others) {
    return InPlace(form.a, rows, slices, others, kernel.group);
  };
  if (form.has_open_depth())
    return {left, [=, this](const Expr& first) { return InPlace(form, panels, lanes, first); }};
  // A last group reaches past the copy, which is the last thing in the scratch.
  if (!IsInteger(form.nest.reduced.back().extent % kernel.group, 0))
    program.loops().ReserveScratch(runtime::kAlignment);
  return {left,
          std::bind_front(&PackedPanels::From, PackPanels(program, form.second(), panels,
                                                          {.lanes = lanes,
                                                           .streams = streams,
                                                           .read_as = right,
                                                           .group = kernel.group,
                                                           .left_offset = kernel.left_offset}))};
}

std::optional<Arithmetic> ArithmeticFor(const Workload& workload, const Target& target) {
  const std::optional<Contraction> form = MatchContraction(workload);
  if (!form) return std::nullopt;
  for (const auto& way :
       {InGroupsFor(*form, target), OneByOneFor(form->nest.term.dtype(), target)}) {
    if (!way) continue;
    if (std::optional<Contraction> plain =
            WithPlainFirstFactor(*form, way->left, way->kernel.group))
      return Arithmetic{*std::move(plain), way->kernel, way->right};
  }
  return std::nullopt;
}

}  // namespace tunesmith
