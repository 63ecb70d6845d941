#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/expr/expr.h"
#include "runtime/plan.h"

namespace tunesmith {

// Writes the bytes of a runtime::Plan.
class PlanWriter {
 public:
  PlanWriter() : bytes_(sizeof(runtime::Plan), '\0') {}

  // The register that holds `size` from here on. Adds the arithmetic steps that compute it.
  runtime::Register RegisterFor(const Expr& size);
  std::vector<runtime::Register> RegistersFor(const Exprs& sizes);

  int64_t AddBuffer(runtime::Buffer buffer);

  // `label` is what a profile calls the step. It has no line break.
  void AddStep(runtime::Step::Kind kind, int64_t what,
               const std::vector<runtime::Address>& addresses,
               const std::vector<runtime::Register>& registers, const std::string& label = "");

  runtime::Port MakePort(const std::string& name, DType dtype, const Exprs& shape,
                         runtime::Address address);

  // `plan` brings the numbers that are not lists.
  std::string Finish(runtime::Plan plan, const std::string& signature,
                     const std::vector<runtime::Port>& inputs,
                     const std::vector<runtime::Port>& outputs) &&;

 private:
  template <typename T>
  runtime::List<T> Append(const std::vector<T>& items);
  runtime::List<char> Append(const std::string& text);

  std::string bytes_;
  std::map<std::string, runtime::Register> register_of_text_;
  std::vector<int64_t> registers_;
  std::vector<runtime::Buffer> buffers_;
  std::vector<runtime::Step> steps_;
  std::string labels_;
};

}  // namespace tunesmith
