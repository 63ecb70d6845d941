#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/expr/analysis.h"
#include "runtime/plan.h"

namespace tunesmith {

// Writes the bytes of a runtime::Plan.
class PlanWriter {
 public:
  PlanWriter() : bytes_(sizeof(runtime::Plan), '\0') {}

  // The register that holds `size` from here on. Adds the arithmetic steps that compute it.
  runtime::Register RegisterFor(const Expr& size);

  int64_t AddBuffer(runtime::Buffer buffer);

  struct NewStep {
    runtime::Step::Kind kind;
    int64_t what = 0;
    std::vector<runtime::Address> addresses;
    Exprs sizes;
    Exprs results;      // Variables.
    std::string label;  // What a profile calls the step. It has no line break.
    std::string message;
    int64_t outputs = 0;
  };
  void AddStep(const NewStep& step);

  // Gives variables new values, all at once.
  void Assign(const Bindings& values);

  using Steps = std::function<void()>;
  void If(const Expr& condition, const Steps& then, const Steps& otherwise);
  // Only the last steps of `body` may assign to variables that have been used.
  void While(const Expr& condition, const Steps& body);

  runtime::Port MakePort(const std::string& name, DType dtype, const Exprs& shape,
                         runtime::Address address);

  // `plan` brings the numbers that are not lists.
  std::string Finish(runtime::Plan plan, const std::string& signature,
                     const std::vector<int64_t>& kernels, const std::vector<runtime::Port>& inputs,
                     const std::vector<runtime::Port>& outputs) &&;

 private:
  template <typename T>
  runtime::List<T> Append(const std::vector<T>& items);
  runtime::List<char> Append(const std::string& text);
  std::vector<runtime::Register> RegistersFor(const Exprs& sizes);
  // Returns the step, so that it can be given its destination.
  size_t JumpUnless(const Expr& condition);
  // Adds steps that may run any number of times, so that nothing that they compute can be kept.
  void Conditionally(const Steps& steps);

  std::string bytes_;
  std::map<std::string, runtime::Register> register_of_text_;
  std::vector<std::string> computed_;  // The texts of the registers that steps compute, in order.
  std::vector<int64_t> registers_;
  std::vector<runtime::Buffer> buffers_;
  std::vector<runtime::Step> steps_;
  std::string labels_;
};

}  // namespace tunesmith
