#include "measure/loaded_library.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "runtime/hardware.h"
#include "runtime/last_error.h"
#include "support/executable_copy.h"
#include "support/interrupt.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using RunFunction = int(void*, const DLTensor*, size_t, DLTensor*, size_t);
using ProfileFunction = int(void*, const DLTensor*, size_t, DLTensor*, size_t, double*);

std::vector<LoadedLibrary::Port> ReadPorts(const nlohmann::json& list,
                                           const char* shape = "shape") {
  std::vector<LoadedLibrary::Port> ports;
  for (const nlohmann::json& item : list) {
    const std::optional<DType> dtype = DTypeNamed(item.at("dtype").get<std::string>());
    if (!dtype)
      Refuse("the library uses type {}, which this version does not know", item.at("dtype").dump());
    ports.push_back({item.at("name"), *dtype});
    for (const nlohmann::json& dim : item.value(shape, item.at("shape")))
      ports.back().dims.push_back(dim.is_null() ? -1 : dim.get<int64_t>());
    for (const nlohmann::json& name : item.value("dimensions", nlohmann::json::array()))
      ports.back().dimensions.push_back(name.is_null() ? "" : name.get<std::string>());
  }
  return ports;
}

}  // namespace

template <typename Function>
Function* LoadedLibrary::Find(const char* name) const {
  void* symbol = dlsym(handle_.get(), (prefix_ + "_" + name).c_str());
  if (symbol == nullptr) Refuse("the library lacks {}_{}", Printable(prefix_), name);
  return reinterpret_cast<Function*>(symbol);
}

LoadedLibrary::LoadedLibrary(const Path& path, int threads, std::string prefix)
    : prefix_(std::move(prefix)),
      copy_(ExecutableCopy(path)),
      handle_(dlopen((copy_ ? PathOf(*copy_) : absolute(path)).c_str(), RTLD_NOW | RTLD_LOCAL),
              dlclose) {
  if (!handle_)
    Refuse("cannot load {}{}", copy_ ? Quoted(path.string()) + " as " : "", Printable(dlerror()));
  const nlohmann::json signature =
      nlohmann::json::parse(Find<const char*()>("signature")(), nullptr, false);
  if (!signature.is_object() || signature.value("abi", 0) != 1) {
    Refuse("{} is damaged, or from a newer version of Tunesmith", Quoted(path.string()));
  }
  inputs_ = ReadPorts(signature.at("inputs"));
  usual_inputs_ = ReadPorts(signature.at("inputs"), "usual_shape");
  for (size_t input = 0; input < inputs_.size(); ++input) {
    const auto shapes = signature["inputs"][input].value("sample_shapes", std::vector<Dims>());
    sample_inputs_.resize(std::max(sample_inputs_.size(), shapes.size()), usual_inputs_);
    for (size_t at = 0; at < shapes.size(); ++at) sample_inputs_[at][input].dims = shapes[at];
  }
  outputs_ = ReadPorts(signature.at("outputs"));
  for (const nlohmann::json& output : signature["outputs"])
    noises_.push_back(output.contains("random") ? HUGE_VAL : output.value("noise", 0.0));
  output_tensors_.resize(outputs_.size());
  target_ = signature.at("target");
  keeps_cache_ = signature.contains("cache");
  threads_ = threads > 0 && !on_gpu()
                 ? threads
                 : std::min(signature.at("threads").get<int>(), runtime::UsableCores());
  session_ = {Find<void*(int)>("create")(threads_), Find<void(void*)>("destroy")};
  if (!session_) Fail(Status::kUnavailable, "cannot start the model: {}", LastError());
}

bool LoadedLibrary::has_open_sizes() const {
  return keeps_cache_ || !std::ranges::equal(inputs_, usual_inputs_, {}, &Port::dims, &Port::dims);
}

std::vector<LoadedLibrary::Step> LoadedLibrary::Steps() const {
  std::vector<Step> steps;
  std::string_view text = Find<const char*()>("internal_steps")();
  for (size_t end = 0; (end = text.find('\n')) != std::string::npos; text.remove_prefix(end + 1)) {
    std::istringstream line{std::string(text.substr(0, end))};
    Step& step = steps.emplace_back();
    std::getline(line >> step.flops >> step.bytes >> std::ws, step.name);
  }
  return steps;
}

void ExpectInputsFit(const std::vector<LoadedLibrary::Port>& ports,
                     const std::vector<Tensor>& inputs) {
  if (inputs.size() != ports.size()) {
    Refuse("the model has {}, but --inputs holds {}", Count(std::ssize(ports), "input"),
           Count(std::ssize(inputs), "input file"));
  }
  for (size_t index = 0; index < ports.size(); ++index) {
    const LoadedLibrary::Port& port = ports[index];
    const Tensor& tensor = inputs[index];
    const auto fits = [](int64_t size, int64_t wanted) { return size == wanted || wanted < 0; };
    if (tensor.dtype() != port.dtype || !std::ranges::equal(tensor.dims(), port.dims, fits)) {
      std::vector<std::string> dims;
      for (const int64_t dim : port.dims) dims.push_back(dim < 0 ? "any" : std::to_string(dim));
      Refuse("the file input_{} holds {} {}, but input {} is {} [{}]", index, Name(tensor.dtype()),
             ToString(tensor.dims()), Quoted(port.name), Name(port.dtype), Join(dims, ", "));
    }
  }
}

void LoadedLibrary::SetInputs(std::vector<Tensor> inputs) {
  ExpectInputsFit(inputs_, inputs);
  input_data_ = std::move(inputs);
  input_tensors_.clear();
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const Port& port = inputs_[index];
    Tensor& tensor = input_data_[index];
    input_tensors_.push_back(
        {.data = tensor.data(),
         .device = {kDLCPU, 0},
         .ndim = static_cast<int>(port.dims.size()),
         .dtype = {DlpackCode(port.dtype), static_cast<uint8_t>(8 * SizeOf(port.dtype)), 1},
         .shape = const_cast<int64_t*>(tensor.dims().data())});
  }
}

double LoadedLibrary::Run(double* step_seconds) {
  ThrowIfInterrupted();
  if (keeps_cache_) Find<void(void*)>("reset")(session_.get());
  const auto timed = [&](auto* function, auto... more) {
    const Stopwatch watch;
    const int status = function(session_.get(), input_tensors_.data(), input_tensors_.size(),
                                output_tensors_.data(), output_tensors_.size(), more...);
    if (status == runtime::kDeviceFailed) Fail(Status::kUnavailable, "{}", LastError());
    if (status != 0) Refuse("the model failed: {}", LastError());
    return watch.Seconds();
  };
  return step_seconds == nullptr ? timed(Find<RunFunction>("run"))
                                 : timed(Find<ProfileFunction>("internal_profile"), step_seconds);
}

std::vector<Tensor> LoadedLibrary::Outputs() const {
  std::vector<Tensor> outputs;
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const DLTensor& source = output_tensors_[index];
    Tensor& copy =
        outputs.emplace_back(outputs_[index].dtype, Dims(source.shape, source.shape + source.ndim));
    std::copy_n(static_cast<const char*>(source.data) + source.byte_offset, copy.bytes().size(),
                copy.data());
  }
  return outputs;
}

std::string LoadedLibrary::LastError() const {
  return Printable(Find<const char*()>("last_error")());
}

}  // namespace tunesmith
