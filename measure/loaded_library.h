#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/files.h"
#include "support/processor.h"
#include "support/tensor.h"

namespace tunesmith {

// A compiled library in this process, with one session.
class LoadedLibrary {
 public:
  struct Port {
    std::string name;
    DType dtype;
    Dims dims;                            // -1 where a dimension is not fixed.
    std::vector<std::string> dimensions;  // Their names, or empty texts, if any is open.
  };

  // A step of the library's plan. Bookkeeping steps have no name.
  struct Step {
    std::string name;
    double flops = 0;
    double bytes = 0;  // Of its arguments.
  };

  // `prefix` is what its exports start with.
  LoadedLibrary(const Path& path, int threads, std::string prefix = "model");

  const std::vector<Port>& inputs() const { return inputs_; }
  // The same with each open dimension at its usual size.
  const std::vector<Port>& usual_inputs() const { return usual_inputs_; }
  // And at each of the sizes that it was made fast for.
  const std::vector<std::vector<Port>>& sample_inputs() const { return sample_inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  // How far two right runs may differ in an output, as a share of its RMS. Infinite if it is
  // random.
  double NoiseOf(size_t output) const { return noises_[output]; }
  bool has_open_sizes() const;
  const std::string& target() const { return target_; }
  bool on_gpu() const { return NamesGpu(target_); }
  int threads() const { return threads_; }
  std::vector<Step> Steps() const;

  // The inputs of later runs. Refuses any of the wrong type or shape.
  void SetInputs(std::vector<Tensor> inputs);

  // Each starts with an empty cache, if the library keeps one. Returns the seconds that it took.
  // `step_seconds`, if not null, has room for every step.
  double Run(double* step_seconds = nullptr);

  // Copies of the last run's outputs.
  std::vector<Tensor> Outputs() const;

 private:
  template <typename Function>
  Function* Find(const char* name) const;
  std::string LastError() const;

  std::string prefix_;
  std::optional<Descriptor> copy_;  // Stays open, as the loader knows the library by its number.
  std::unique_ptr<void, int (*)(void*)> handle_;
  std::unique_ptr<void, void (*)(void*)> session_{nullptr, nullptr};
  std::vector<Port> inputs_;
  std::vector<Port> usual_inputs_;
  std::vector<std::vector<Port>> sample_inputs_;
  std::vector<Port> outputs_;
  std::vector<double> noises_;
  std::string target_;
  int threads_ = 0;
  bool keeps_cache_ = false;
  std::vector<Tensor> input_data_;
  std::vector<DLTensor> input_tensors_;
  std::vector<DLTensor> output_tensors_;
};

// Refuses inputs of the wrong number, type or shape.
void ExpectInputsFit(const std::vector<LoadedLibrary::Port>& ports,
                     const std::vector<Tensor>& inputs);

}  // namespace tunesmith
