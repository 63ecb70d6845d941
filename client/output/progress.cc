#include "client/output/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "support/error.h"

namespace tunesmith {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";
constexpr size_t kBarWidth = 30;

std::string Clock(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e9));
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

}  // namespace

void Note(const std::string& line) {
  fmt::print(stderr, "{}{}\n", isatty(STDERR_FILENO) != 0 ? kClearLine : "", line);
}

Progress::Progress(int64_t trials, std::optional<double> seconds, const std::string& label)
    : goal_(trials),
      limit_(seconds),
      prefix_(label.empty() ? "" : label + ": "),
      on_terminal_(label.empty() && isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (on_terminal_) std::fputs(kClearLine, stderr);
}

void Progress::Update(int64_t trials, bool confirming) {
  if (confirming && !std::exchange(confirming_, true)) Note(prefix_ + "confirming the finalists");
  if (confirming) return;
  if (!first_) first_ = trials;
  const double now = watch_.Seconds();
  if (trials == *first_ || now - shown_at_ < (on_terminal_ ? 0.1 : 5)) return;
  shown_at_ = now;

  const int64_t goal = std::max(goal_, trials);
  const double by_trials =
      now * static_cast<double>(goal - trials) / static_cast<double>(trials - *first_);
  const double left = std::clamp(limit_.value_or(HUGE_VAL) - now, 0.0, by_trials);
  const std::string status =
      fmt::format("{}/{} trials, {} elapsed, {} left", trials, goal, Clock(now), Clock(left));
  if (!on_terminal_) return Note(prefix_ + status);
  const std::string done(static_cast<size_t>(kBarWidth * now / (now + left)), '#');
  fmt::print(stderr, "{}[{:-<{}}] {}", kClearLine, done, kBarWidth, status);
}

}  // namespace tunesmith
