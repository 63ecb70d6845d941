#include "runtime/session.h"

#include <cinttypes>
#include <cstdio>

#include "runtime/last_error.h"

namespace tunesmith::runtime {
namespace {

struct Text {
  char characters[256];
};

bool IsOpen(int64_t open_axes, int64_t axis) { return axis < 63 && (open_axes >> axis & 1) != 0; }

template <typename Dimension>
Text FormatShape(int64_t rank, Dimension dimension, int64_t open_axes = 0) {
  Text text{};
  size_t length = 0;
  for (int64_t axis = 0; axis < rank && length < sizeof(text); ++axis) {
    char* end = text.characters + length;
    const char* comma = axis == 0 ? "" : ", ";
    length += IsOpen(open_axes, axis)
                  ? snprintf(end, sizeof(text) - length, "%sany", comma)
                  : snprintf(end, sizeof(text) - length, "%s%" PRId64, comma, dimension(axis));
  }
  return text;
}

Text FormatType(int64_t code, int64_t bits) {
  constexpr const char* kKinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  constexpr const char* kFloat8[] = {"e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0"};
  Text text{};
  if (code >= 10 && code <= 14) {
    snprintf(text.characters, sizeof(text), "float%" PRId64 "%s", bits, kFloat8[code - 10]);
    return text;
  }
  snprintf(text.characters, sizeof(text), "%s%" PRId64, code <= 6 ? kKinds[code] : "unknown", bits);
  return text;
}

// The stride of an axis with one element is never used, and frameworks fill in anything.
bool IsDense(const DLTensor& tensor) {
  if (tensor.strides == nullptr) return true;
  int64_t expected = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != expected) return false;
    expected *= tensor.shape[axis];
  }
  return true;
}

// An empty axis counts as one of a single element, as it does to NumPy and PyTorch.
void FillDenseStrides(const DLTensor& tensor) {
  uint64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    tensor.strides[axis] = static_cast<int64_t>(stride);
    if (tensor.shape[axis] > 0) stride *= tensor.shape[axis];
  }
}

}  // namespace

bool Session::Start(const Model& model, int threads) {
  plan_ = model.plan;
  const Plan& plan = *plan_;
  if (threads < 0 || threads > kMaxThreads) {
    return Failure("threads is %d, and must be from 0 to %d", threads, kMaxThreads);
  }
  int64_t dimensions = 0;
  for (const Port& port : plan[plan.outputs]) dimensions += port.shape.size;
  if (!output_shapes_.Allocate(dimensions) || !output_strides_.Allocate(dimensions))
    return Failure("out of memory");
  device_ = plan.sm != 0 ? static_cast<Device*>(&gpu_.emplace()) : &cpu_.emplace();
  return device_->Start(model, threads) && executor_.Start(plan, *device_);
}

bool Session::Run(const DLTensor* inputs, size_t input_count, DLTensor* outputs,
                  size_t output_count, double* step_seconds) {
  const Plan& plan = *plan_;
  if (input_count != plan.inputs.size || output_count != plan.outputs.size) {
    return Failure("n_inputs is %zu and n_outputs is %zu, expected %" PRId64 " and %" PRId64,
                   input_count, output_count, plan.inputs.size, plan.outputs.size);
  }
  if ((inputs == nullptr && input_count > 0) || outputs == nullptr) {
    return Failure("the array of inputs or of outputs is NULL");
  }
  for (size_t index = 0; index < input_count; ++index) {
    if (!CheckInput(plan[plan.inputs][static_cast<int64_t>(index)], inputs[index])) return false;
  }
  if (!device_->BeginRun()) return false;
  const bool succeeded = device_->EndRun(BindInputs(inputs) && executor_.Run(step_seconds) &&
                                         DescribeOutputs(outputs));
  executor_.EndRun(succeeded);
  return succeeded;
}

bool Session::CheckInput(const Port& port, const DLTensor& tensor) {
  const char* name = (*plan_)[port.name].data;
  if (!device_->Accepts(name, tensor.device)) return false;
  if (tensor.dtype.code != port.type_code || tensor.dtype.bits != port.type_bits) {
    return Failure("input \"%s\" has type %s, expected %s", name,
                   FormatType(tensor.dtype.code, tensor.dtype.bits).characters,
                   FormatType(port.type_code, port.type_bits).characters);
  }
  if (tensor.dtype.lanes != 1) {
    return Failure("input \"%s\" has %d lanes, expected 1", name, tensor.dtype.lanes);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) return Failure("input \"%s\" has no shape", name);
  if (!TakeShape(port, tensor)) return false;

  if (BytesOf(port) == 0) return true;
  if (tensor.data == nullptr) return Failure("input \"%s\" has no data", name);
  if (!IsDense(tensor)) return Failure("input \"%s\" is not dense and row-major", name);
  if ((reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset) % (port.type_bits / 8) != 0) {
    return Failure("input \"%s\" is not aligned to the size of its elements", name);
  }
  return true;
}

// The plan's first steps check the open sizes against each other.
bool Session::TakeShape(const Port& port, const DLTensor& tensor) {
  const char* name = (*plan_)[port.name].data;
  const auto registers = (*plan_)[port.shape];
  const auto given = [&](int64_t axis) { return tensor.shape[axis]; };
  const auto wanted = [&](int64_t axis) { return executor_.Value(registers[axis]); };
  bool fits = tensor.ndim == registers.size;
  for (int axis = 0; fits && axis < tensor.ndim; ++axis)
    fits = IsOpen(port.open_axes, axis) ? given(axis) >= 0 : given(axis) == wanted(axis);
  if (!fits) {
    return Failure("input \"%s\" has shape [%s], expected [%s]", name,
                   FormatShape(tensor.ndim, given).characters,
                   FormatShape(registers.size, wanted, port.open_axes).characters);
  }
  int64_t room = kMaxInputElements;
  for (int axis = 0; axis < tensor.ndim && port.open_axes != 0; ++axis) {
    if (given(axis) > 0) room /= given(axis);
    if (room == 0 || (IsOpen(port.open_axes, axis) && given(axis) > kMaxOpenSize)) {
      return Failure(
          "input \"%s\" has shape [%s], past the limits of 2^31 - 1 for an open dimension and 2^40 "
          "for all",
          name, FormatShape(tensor.ndim, given).characters);
    }
    executor_.Set(registers[axis], given(axis));
  }
  return true;
}

int64_t Session::BytesOf(const Port& port) const {
  int64_t bytes = port.type_bits / 8;
  for (const Register dimension : (*plan_)[port.shape]) bytes *= executor_.Value(dimension);
  return bytes;
}

bool Session::BindInputs(const DLTensor* inputs) {
  for (const Port& port : (*plan_)[plan_->inputs]) {
    if (!executor_.Bind(port.address.buffer, *inputs++, BytesOf(port))) return false;
  }
  return true;
}

bool Session::DescribeOutputs(DLTensor* outputs) {
  const Plan& plan = *plan_;
  int64_t* shape = output_shapes_.begin();
  int64_t* strides = output_strides_.begin();
  for (int64_t index = 0; index < plan.outputs.size; ++index) {
    const Port& port = plan[plan.outputs][index];
    outputs[index] = {
        .data = executor_.Resolve(port.address),
        .device = {kDLCPU, 0},
        .ndim = static_cast<int>(port.shape.size),
        .dtype = {static_cast<uint8_t>(port.type_code), static_cast<uint8_t>(port.type_bits), 1},
        .shape = shape,
        .strides = strides,
    };
    for (const Register dimension : plan[port.shape]) *shape++ = executor_.Value(dimension);
    FillDenseStrides(outputs[index]);
    strides += port.shape.size;
    if (!device_->Export(index, BytesOf(port), outputs[index])) return false;
  }
  return true;
}

}  // namespace tunesmith::runtime
