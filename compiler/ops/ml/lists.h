#pragma once

#include "compiler/ops/call.h"

// The operators of ai.onnx.ml keep their weights in attributes.
namespace tunesmith::ml {

template <typename T>
ValueRef VectorOf(DType dtype, const std::vector<T>& items) {
  return NewConstant(Tensor::Of(dtype, {std::ssize(items)}, items));
}

// A list of floats, or the tensor that later versions may have in its place. Empty without either.
std::vector<double> Reals(Call& call, const std::string& name);

// Refuses a node that has a list of strings by that name, and says what to do instead.
void ExpectNoStrings(Call& call, const std::string& name, std::string_view way_out);

// Input 0 as [items, features]. A vector is one item, and integers become float32.
ValueRef Items(Call& call);

}  // namespace tunesmith::ml
