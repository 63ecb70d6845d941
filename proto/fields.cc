#include "proto/fields.h"

#include <algorithm>

namespace tunesmith {
namespace {

const std::string& Hexadecimal(std::string_view field, const std::string& text, size_t digits) {
  if (text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos) return text;
  Reject(Code::kInvalidArgument, "{} must be {} lower-case hexadecimal digits", field, digits);
}

}  // namespace

const std::string& AtMost(std::string_view field, const std::string& text, size_t bytes) {
  if (text.size() <= bytes) return text;
  Reject(Code::kInvalidArgument, "{} has {} bytes, and may have {}", field, text.size(), bytes);
}

const std::string& Line(std::string_view field, const std::string& text, size_t bytes) {
  if (text.empty()) Reject(Code::kInvalidArgument, "{} is missing", field);
  if (std::ranges::any_of(text, [](unsigned char c) { return c < 0x20 || c == 0x7f; }))
    Reject(Code::kInvalidArgument, "{} holds a control character", field);
  return AtMost(field, text, bytes);
}

const std::string& Id(std::string_view field, const std::string& text) {
  return Hexadecimal(field, text, 32);
}

const std::string& Digest(std::string_view field, const std::string& text) {
  return Hexadecimal(field, text, 64);
}

}  // namespace tunesmith
