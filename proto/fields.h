#pragma once

#include <string>
#include <string_view>

#include "proto/protocol.h"

// Each of these returns a field of a message, or throws an RpcError that names it.

namespace tunesmith {

constexpr size_t kMaxNameBytes = 512;
constexpr size_t kMaxCauseBytes = 4096;

template <typename Number>
Number InRange(std::string_view field, Number value, std::type_identity_t<Number> least,
               std::type_identity_t<Number> most) {
  // Written so that NaN fails.
  if (value >= least && value <= most) return value;
  Reject(Code::kInvalidArgument, "{} is {}, and must be from {} to {}", field, value, least, most);
}

const std::string& AtMost(std::string_view field, const std::string& text, size_t bytes);

// Not empty, and without control characters.
const std::string& Line(std::string_view field, const std::string& text, size_t bytes);

const std::string& Id(std::string_view field, const std::string& text);
const std::string& Digest(std::string_view field, const std::string& text);

}  // namespace tunesmith
