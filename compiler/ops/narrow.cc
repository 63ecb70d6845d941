#include "compiler/ops/narrow.h"

#include <algorithm>

#include "compiler/graph/refusals.h"
#include "compiler/ops/basic.h"
#include "support/narrow.h"

namespace tunesmith {
namespace {

// clang-format off
constexpr std::string_view kHandlers[] = {
    // These convert.
    "BitCast", "Cast", "CastLike", "DequantizeLinear", "GatherBlockQuantized", "QuantizeLinear",
    // These look at no element.
    "Concat", "Constant", "ConstantOfShape", "DepthToSpace", "Expand", "Flatten", "Gather",
    "GatherElements", "GatherND", "Identity", "If", "Loop", "Pad", "Reshape", "Scan", "Shape",
    "Size", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where",
    "Optional", "OptionalGetElement", "OptionalHasElement", "ConcatFromSequence", "SequenceAt",
    "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceLength",
    "SequenceMap", "SplitToSequence",
};
// clang-format on

}  // namespace

void ExpectNarrowTypesHandled(std::string_view op, std::string_view side, const Values& values) {
  for (size_t index = 0; index < values.size(); ++index) {
    if (!values[index] || !IsNarrow(values[index]->dtype) || std::ranges::count(kHandlers, op) > 0)
      continue;
    RefuseUnsupported(
        "{} {} is {}, which can only be moved or converted\n"
        "  compute in a wider type, with Cast, DequantizeLinear or QuantizeLinear",
        side, index, Name(values[index]->dtype));
  }
}

std::vector<std::string> RoundingNames() { return {"up", "down", "nearest"}; }

Narrowing::Rounding RoundingNamed(const std::string& name) {
  const std::vector<std::string> names = RoundingNames();
  return static_cast<Narrowing::Rounding>(std::ranges::find(names, name) - names.begin());
}

ValueRef ops::AsPlain(GraphBuilder& graph, const ValueRef& x) {
  if (!x || !IsNarrow(x->dtype)) return x;
  const bool real = FormatOf(x->dtype) != nullptr;
  if (x->constant) {
    if (real) graph.NoteFolding(x->constant->size() * SizeOf(DType::kF32));
    return NewConstant(tunesmith::AsPlain(*x->constant));
  }
  return Invoke(graph, "cast", {x}, {{"to", real ? DType::kF32 : ByteTypeOf(x->dtype)}});
}

ValueRef ops::ToNarrow(GraphBuilder& graph, const ValueRef& x, DType dtype, Narrowing narrowing) {
  if (x->dtype == dtype) return x;
  return Invoke(graph, "cast", {AsPlain(graph, x)},
                {{"to", dtype},
                 Flag("saturate", narrowing.saturate),
                 {"round", RoundingNames()[static_cast<int>(narrowing.rounding)]}});
}

}  // namespace tunesmith
