#include "compiler/ops/ml/lists.h"

#include "compiler/graph/refusals.h"
#include "compiler/ops/shared.h"

namespace tunesmith::ml {

std::vector<double> Reals(Call& call, const std::string& name) {
  if (const std::optional<Tensor> tensor = call.Find<Tensor>(name + "_as_tensor"))
    return tensor->ToVector<double>();
  const auto floats = call.Find<std::vector<float>>(name).value_or(std::vector<float>());
  return {floats.begin(), floats.end()};
}

void ExpectNoStrings(Call& call, const std::string& name, std::string_view way_out) {
  const auto strings = call.Find<std::vector<std::string>>(name);
  if (strings && !strings->empty())
    RefuseUnsupported("it has {}, and strings are not supported\n  {}", name, way_out);
}

ValueRef Items(Call& call) {
  call.typed_outputs = 0;
  ValueRef x = call.Input(0);
  if (!IsFloat(x->dtype)) x = ops::Convert(call.graph, x, DType::kF32);
  if (RankOf(x) == 1) return ops::InsertAxis(call.graph, x, 0);
  ExpectRank(x, 2);
  return x;
}

}  // namespace tunesmith::ml
