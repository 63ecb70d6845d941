#pragma once

#include "compiler/ops/call.h"

namespace tunesmith {

// ONNX Runtime's LSTM with 8-bit weights, which quantises its input and each step's state.
Values DynamicQuantizeLstm(Call& call);

}  // namespace tunesmith
