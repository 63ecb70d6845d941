#include "provider/compiled_part.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "support/dtype.h"
#include "support/text.h"

namespace tunesmith::provider {
namespace {

constexpr int kDeviceFailed = 2;  // What a library's `run` returns after a fault of the GPU.

size_t PlaceOf(const std::string& name, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    Refuse("ONNX Runtime and Tunesmith disagree on whether a part has tensor {}", Quoted(name));
  return found - names.begin();
}

std::vector<std::string> NamesOf(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const Ort::ConstValueInfo& value : values) names.push_back(value.GetName());
  return names;
}

// A library owns its outputs' memory, so this one copy cannot be spared.
void CopyOut(const DLTensor& from, Ort::UnownedValue to) {
  size_t bytes = from.dtype.bits / 8;
  for (int axis = 0; axis < from.ndim; ++axis) bytes *= from.shape[axis];
  Check(bytes == to.GetTensorSizeInBytes(), "an output has another type than ONNX Runtime expects");
  if (bytes > 0)
    std::memmove(to.GetTensorMutableRawData(), static_cast<char*>(from.data) + from.byte_offset,
                 bytes);
}

}  // namespace

template <typename Function>
Function* CompiledPart::Find(const char* name) const {
  void* symbol = dlsym(handle_.get(), name);
  if (symbol == nullptr) Refuse("{} lacks {}", Quoted(library_.path.string()), name);
  return reinterpret_cast<Function*>(symbol);
}

CompiledPart::CompiledPart(cache::Library library, std::vector<partition::RebuiltList> rebuilt)
    : OrtNodeComputeInfo{},
      library_(std::move(library)),
      handle_(library_.Load(), dlclose),
      run_(Find<int(void*, const DLTensor*, size_t, DLTensor*, size_t)>("model_run")),
      last_error_(Find<const char*()>("model_last_error")),
      rebuilt_(std::move(rebuilt)) {
  const auto signature = nlohmann::json::parse(Find<const char*()>("model_signature")());
  for (const nlohmann::json& input : signature.at("inputs")) {
    const DType dtype = DTypeNamed(input.at("dtype").get<std::string>()).value();
    inputs_.push_back(
        {input.at("name"), {DlpackCode(dtype), static_cast<uint8_t>(8 * SizeOf(dtype)), 1}});
  }
  for (const nlohmann::json& output : signature.at("outputs")) {
    outputs_.push_back(output.at("name"));
    is_random_ |= output.contains("random");
  }
  idle_.push_back(TakeSession());

  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return Guarded([&] { static_cast<CompiledPart*>(self)->Run(Ort::KernelContext(context)); });
  };
}

void CompiledPart::Connect(Ort::ConstNode fused) {
  given_ = NamesOf(fused.GetInputs());
  for (Input& input : inputs_) input.place = PlaceOf(input.name, given_);
  for (const std::string& name : NamesOf(fused.GetOutputs()))
    sources_.push_back(PlaceOf(name, outputs_));
}

CompiledPart::Session CompiledPart::TakeSession() {
  if (const std::lock_guard lock(idle_mutex_); !idle_.empty()) {
    Session session = std::move(idle_.back());
    idle_.pop_back();
    return session;
  }
  Session session(Find<void*(int)>("model_create")(0), Find<void(void*)>("model_destroy"));
  if (!session) Fail(Status::kUnavailable, "cannot start the library: {}", last_error_());
  return session;
}

void CompiledPart::Run(Ort::KernelContext context) {
  std::unique_lock turn(turn_, std::defer_lock);
  if (is_random_) turn.lock();
  Session session = TakeSession();
  // A run that fails leaves its session usable.
  Ort::Status status(Guarded([&] { RunIn(session, context); }));
  const std::lock_guard lock(idle_mutex_);
  idle_.push_back(std::move(session));
  Ort::ThrowOnError(status);
}

void CompiledPart::RunIn(const Session& session, Ort::KernelContext context) const {
  std::vector<std::vector<int64_t>> shapes(inputs_.size());
  std::vector<DLTensor> inputs(inputs_.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Ort::ConstValue value = context.GetInput(inputs_[index].place);
    shapes[index] = value.GetTensorTypeAndShapeInfo().GetShape();
    inputs[index] = {.data = const_cast<void*>(value.GetTensorRawData()),
                     .device = {kDLCPU, 0},
                     .ndim = static_cast<int>(shapes[index].size()),
                     .dtype = inputs_[index].type,
                     .shape = shapes[index].data()};
  }
  std::vector<DLTensor> outputs(outputs_.size());
  if (const int failure =
          run_(session.get(), inputs.data(), inputs.size(), outputs.data(), outputs.size())) {
    throw Ort::Exception(last_error_(),
                         failure == kDeviceFailed ? ORT_EP_FAIL : ORT_INVALID_ARGUMENT);
  }
  // Only now, since the library has checked the ranks of its inputs.
  for (const partition::RebuiltList& list : rebuilt_) ExpectAsRebuilt(list, context);
  for (size_t index = 0; index < sources_.size(); ++index) {
    const DLTensor& output = outputs[sources_[index]];
    CopyOut(output, context.GetOutput(index, output.shape, output.ndim));
  }
}

void CompiledPart::ExpectAsRebuilt(const partition::RebuiltList& list,
                                   Ort::KernelContext context) const {
  const auto given = [&](const std::string& name) {
    return context.GetInput(PlaceOf(name, given_));
  };
  std::vector<int64_t> assumed;
  assumed.reserve(list.sizes.size());
  for (const auto& [input, number] : list.sizes) {
    assumed.push_back(
        input.empty() ? number : given(input).GetTensorTypeAndShapeInfo().GetShape().at(number));
  }
  const Ort::ConstValue tensor = given(list.name);
  const Ort::TensorTypeAndShapeInfo type = tensor.GetTensorTypeAndShapeInfo();
  const auto* first = tensor.GetTensorData<int64_t>();
  const std::vector<int64_t> real(first, first + type.GetElementCount());
  if (real == assumed && type.GetShape() == list.shape) return;
  Refuse(
      "tensor {} holds the sizes [{}], where the model's declared shapes and the options lead to "
      "[{}]\n  dimensions of one name must have one size, and a fixed one must have its own: "
      "correct the inputs, the model's value_info, or the options dim.NAME and shape.NAME",
      Quoted(list.name), Join(real, ", "), Join(assumed, ", "));
}

}  // namespace tunesmith::provider
