#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace tunesmith {

// Markup. It is made only of literals, numbers and escaped text, so no name can become a tag.
class Html {
 public:
  Html() = default;

  // `pattern` is a format string. Text among the arguments is escaped, for content and for quoted
  // attributes alike. Numbers and other markup go in as they are.
  template <size_t kSize, typename... Arguments>
  explicit Html(const char (&pattern)[kSize], const Arguments&... arguments)
      : source_(fmt::format(fmt::runtime(pattern), Argument(arguments)...)) {}

  // For markup that was built into the program.
  static Html Trusted(std::string_view source);

  Html& operator+=(const Html& more);
  const std::string& source() const { return source_; }

 private:
  static std::string Argument(std::string_view text);
  static const std::string& Argument(const Html& markup) { return markup.source_; }
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  static Number Argument(Number number) {
    return number;
  }

  std::string source_;
};

}  // namespace tunesmith
