#pragma once

#include <string>

#include "compiler/graph/graph.h"
#include "support/error.h"

// A plain refusal by an operator says that no run of it can succeed on such inputs. So in a branch
// that only a run can choose, it is left to that run. These kinds are never put off.
namespace tunesmith {

// Of something that Tunesmith cannot compile, or of a damaged model.
class Unsupported : public UserError {
 public:
  explicit Unsupported(const std::string& message) : UserError(Status::kRefused, message) {}
};

template <typename... Args>
[[noreturn]] void RefuseUnsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw Unsupported(fmt::format(format, std::forward<Args>(args)...));
}

// Of a node that could be compiled if these tensors and sizes were constants.
class NotConstant : public Unsupported {
 public:
  NotConstant(const std::string& message, Values needed_tensors, Exprs needed_sizes)
      : Unsupported(message), tensors(std::move(needed_tensors)), sizes(std::move(needed_sizes)) {}

  Values tensors;
  Exprs sizes;
};

// Puts the name of a thing in front of a refusal that arises within it.
template <typename Action>
auto Concerning(const std::string& thing, Action action) {
  try {
    return action();
  } catch (const Unsupported& error) {
    RefuseUnsupported("{}: {}", thing, error.what());
  } catch (const UserError& error) {
    if (error.status() != Status::kRefused) throw;
    Refuse("{}: {}", thing, error.what());
  }
}

}  // namespace tunesmith
