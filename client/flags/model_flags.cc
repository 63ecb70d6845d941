#include "client/flags/model_flags.h"

#include <fmt/core.h>

namespace tunesmith {

std::vector<std::string> FlagsOf(const ModelOptions& model) {
  std::vector<std::string> words;
  const auto add = [&](const char* flag, const std::string& value) {
    words.insert(words.end(), {flag, value});
  };
  for (const auto& [name, dims] : model.shapes.by_input)
    add("--shape", (name.empty() ? "" : name + "=") + ToString(dims));
  for (const auto& [name, size] : model.shapes.by_dimension)
    add("--dim", fmt::format("{}={}", name, ToString(size)));
  if (model.shapes.leading_size == LeadingSize::kPerSample) words.emplace_back("--per-sample");
  if (model.shapes.leading_size == LeadingSize::kWholeInput) words.emplace_back("--whole-input");
  if (!model.winograd) words.emplace_back("--no-winograd");
  if (model.precision != DType::kF32) add("--precision", std::string(Name(model.precision)));
  if (model.tf32) add("--precision", "tf32");
  if (model.inputs) add("--inputs", *model.inputs);
  return words;
}

}  // namespace tunesmith
