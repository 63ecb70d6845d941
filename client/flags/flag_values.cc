#include "client/flags/flag_values.h"

#include <regex>

#include "support/text.h"

namespace tunesmith {
namespace {

// A name may itself hold an equals sign, and a value never does.
std::pair<std::string, std::string> SplitAssignment(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) return {"", text};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

Dims ParseDims(const std::string& flag, const std::string& text) {
  static const std::regex kShape(R"(\s*[\[(]?\s*(\d+(\s*[xX,]\s*\d+)*,?)?\s*[\])]?\s*)");
  if (text.empty() || text.size() > 400 || !std::regex_match(text, kShape)) {
    Fail(Status::kUsage,
         "cannot read --shape {}\n  write it as NAME=1x3x224x224, with every size given",
         Quoted(flag));
  }
  Dims dims;
  for (const std::string& size : Split(text, "xX,[]() \t"))
    dims.push_back(ParseCount("--shape", size, 0, kMaxElements));
  return dims;
}

template <typename T>
void SetOnce(std::map<std::string, T>& values, std::string_view flag, const std::string& name,
             const T& value) {
  if (values.emplace(name, value).first->second != value) {
    Fail(Status::kUsage, "{} gives {} several sizes, and a library is compiled for one", flag,
         Quoted(name));
  }
}

}  // namespace

ShapeRequest ParseShapeFlags(const std::vector<std::string>& shapes,
                             const std::vector<std::string>& dims) {
  ShapeRequest request;
  for (const std::string& flag : shapes) {
    const auto [name, value] = SplitAssignment(flag);
    SetOnce(request.by_input, "--shape", name, ParseDims(flag, value));
  }
  for (const std::string& flag : dims) {
    const auto [name, value] = SplitAssignment(flag);
    if (name.empty())
      Fail(Status::kUsage, "cannot read --dim {}\n  write it as batch=8", Quoted(flag));
    for (const std::string& size : value.empty() ? std::vector{value} : Split(value, ",")) {
      SetOnce(request.by_dimension, "--dim", name, ParseCount("--dim", size, 0, kMaxElements));
    }
  }
  return request;
}

}  // namespace tunesmith
