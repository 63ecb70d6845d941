#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace tunesmith {

// The exit statuses of every command.
enum class Status {
  kOk = 0,
  kInternal = 1,
  kUsage = 2,
  kRefused = 3,
  kUntuned = 4,
  kWrongResult = 5,
  kUnavailable = 6,
  kInterrupted = 130,
};

// Something that the user can put right. The message names the thing, the cause and the way out.
class UserError : public std::runtime_error {
 public:
  UserError(Status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  Status status() const { return status_; }

 private:
  Status status_;
};

template <typename... Args>
[[noreturn]] void Fail(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw UserError(status, fmt::format(format, std::forward<Args>(args)...));
}

// Turns down a model, tensor, database or file.
template <typename... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> format, Args&&... args) {
  Fail(Status::kRefused, format, std::forward<Args>(args)...);
}

// Reports a bug in Tunesmith, as a std::logic_error.
[[noreturn]] void Bug(std::string_view what, const char* file = __builtin_FILE(),
                      int line = __builtin_LINE());

inline void Check(bool holds, std::string_view otherwise, const char* file = __builtin_FILE(),
                  int line = __builtin_LINE()) {
  if (!holds) Bug(otherwise, file, line);
}

// The description of the current `errno`.
std::string SystemError();

}  // namespace tunesmith
