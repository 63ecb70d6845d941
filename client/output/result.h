#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace tunesmith {

using Json = nlohmann::ordered_json;

// A command's result, for programs and for people. Progress goes straight to standard error.
struct Report {
  Json json;
  std::string text;
};

// Writes to standard output now. For a result that is too large to return.
void PrintResult(std::string_view text);

}  // namespace tunesmith
