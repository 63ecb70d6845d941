#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "support/stopwatch.h"

namespace tunesmith {

constexpr char kDataDecidesTheWork[] = "the data decides how much work this model does";

// Prints a line on standard error, above the bar if there is one.
void Note(const std::string& line);

// Shows on standard error how far tuning has come: a bar on a terminal, and otherwise a plain line
// now and then.
class Progress {
 public:
  // One of several at once has a label, and shows only lines.
  Progress(int64_t trials, std::optional<double> seconds, const std::string& label = "");
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // The first call gives the trials that were already stored.
  void Update(int64_t trials, bool confirming);

 private:
  int64_t goal_;
  std::optional<double> limit_;
  std::string prefix_;
  bool on_terminal_;
  Stopwatch watch_;
  std::optional<int64_t> first_;
  double shown_at_ = 0;
  bool confirming_ = false;
};

}  // namespace tunesmith
