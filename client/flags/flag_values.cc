#include "client/flags/flag_values.h"

#include <regex>
#include <set>

#include "runtime/plan.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// A name may itself hold an equals sign, and a value never does.
std::pair<std::string, std::string> SplitAssignment(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) return {"", text};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

// "128" or "1..512"
SizeWish ParseSize(std::string_view flag, const std::string& text) {
  const size_t dots = text.find("..");
  if (dots == std::string::npos) return {{ParseCount(flag, text, 0, kMaxElements)}};
  const int64_t least = ParseCount(flag, text.substr(0, dots), 0, runtime::kMaxOpenSize);
  return {{least, ParseCount(flag, text.substr(dots + 2), least, runtime::kMaxOpenSize)}, true};
}

// One of those, or "16,128,384".
SizeWish ParseSizes(const std::string& text) {
  constexpr size_t kMostListed = 8;
  const std::vector<std::string> items = Split(text, ", ");
  if (items.size() < 2) return ParseSize("--dim", items.empty() ? "" : items[0]);
  std::set<int64_t> sizes;
  for (const std::string& item : items)
    sizes.insert(ParseCount("--dim", item, 0, runtime::kMaxOpenSize));
  if (sizes.size() > kMostListed) {
    Fail(Status::kUsage, "--dim lists {} sizes, and the limit is {}\n  give a range: {}..{}",
         sizes.size(), kMostListed, *sizes.begin(), *sizes.rbegin());
  }
  return {{sizes.begin(), sizes.end()}};
}

ShapeWish ParseShape(const std::string& flag, const std::string& text) {
  static const std::regex kShape(
      R"(\s*[\[(]?\s*(\d+(\.\.\d+)?(\s*[xX,]\s*\d+(\.\.\d+)?)*,?)?\s*[\])]?\s*)");
  if (text.empty() || text.size() > 400 || !std::regex_match(text, kShape)) {
    Fail(Status::kUsage,
         "cannot read --shape {}\n  write it as NAME=1x3x224x224, or with a range such as 1..8 for "
         "an open size",
         Quoted(flag));
  }
  ShapeWish shape;
  for (const std::string& size : Split(text, "xX,[]() \t"))
    shape.push_back(ParseSize("--shape", size));
  return shape;
}

template <typename T>
void SetOnce(std::map<std::string, T>& values, std::string_view flag, const std::string& name,
             const T& value) {
  if (values.emplace(name, value).first->second != value) {
    Fail(Status::kUsage, "{} gives {} twice\n  a range, such as 1..8, leaves a size open", flag,
         Quoted(name));
  }
}

}  // namespace

ShapeRequest ParseShapeFlags(const std::vector<std::string>& shapes,
                             const std::vector<std::string>& dims) {
  ShapeRequest request;
  for (const std::string& flag : shapes) {
    const auto [name, value] = SplitAssignment(flag);
    SetOnce(request.by_input, "--shape", name, ParseShape(flag, value));
  }
  for (const std::string& flag : dims) {
    const auto [name, value] = SplitAssignment(flag);
    if (name.empty())
      Fail(Status::kUsage, "cannot read --dim {}\n  write it as batch=8", Quoted(flag));
    SetOnce(request.by_dimension, "--dim", name, ParseSizes(value));
  }
  return request;
}

}  // namespace tunesmith
