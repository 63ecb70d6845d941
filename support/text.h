#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tunesmith {

std::string Join(const std::vector<std::string>& parts, std::string_view separator);
std::string Join(const std::vector<int64_t>& numbers, std::string_view separator);

// The non-empty pieces of `text` between any of the `separators`.
std::vector<std::string> Split(std::string_view text, std::string_view separators);

// The whole of `text` as a decimal integer.
std::optional<int64_t> ParseInteger(std::string_view text);

// `text` with control characters escaped, so that it cannot steer a terminal.
std::string Printable(std::string_view text);

// A name from a model or a user, in double quotes, for a message.
std::string Quoted(std::string_view text);

// `text` as one word of a command that the user can paste into a shell.
std::string ShellWord(std::string_view text);

// "1 trial", "2 trials".
std::string Count(int64_t count, std::string_view noun);

}  // namespace tunesmith
