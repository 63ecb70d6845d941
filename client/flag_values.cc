#include "client/flag_values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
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

int64_t ParseCount(std::string_view flag, std::string_view text, int64_t least, int64_t most) {
  const std::optional<int64_t> count = ParseInteger(text);
  if (!count || *count < least || *count > most) {
    Fail(Status::kUsage, "{} needs a whole number from {}{}, not {}", flag, least,
         most == INT64_MAX ? " up" : fmt::format(" to {}", most), Quoted(text));
  }
  return *count;
}

double ParseDuration(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"ms", 1e-3}, {"min", 60}, {"s", 1}, {"m", 60}, {"h", 3600}};
  double seconds = 0;
  bool valid = true;
  for (std::string_view rest = text; valid && !rest.empty();) {
    double number = 0;
    const auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), number, std::chars_format::fixed);
    const bool only_a_number = rest.size() == text.size() && end == rest.data() + rest.size();
    rest.remove_prefix(end - rest.data());
    const auto* unit = std::ranges::find_if(
        kUnits, [&](const auto& known) { return rest.starts_with(known.first); });
    valid = error == std::errc() && number >= 0 && (only_a_number || unit != std::end(kUnits));
    if (valid && !only_a_number) {
      number *= unit->second;
      rest.remove_prefix(unit->first.size());
    }
    seconds += number;
  }
  if (!valid || !std::isfinite(seconds) || seconds <= 0) {
    Fail(Status::kUsage, "--time needs a duration such as 90s, 10m or 1h30m, not {}", Quoted(text));
  }
  return seconds;
}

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
