#pragma once

#include "client/tuning/options.h"
#include "client/workspace.h"

namespace tunesmith {

// Where one platform is tuned: the database, and this machine or a server's workers. It serves one
// thread.
class Station {
 public:
  // With a server, it waits for workers that fit. Without, the records of `tasks` may decide what
  // the request leaves open.
  Station(const DatabaseOptions& database, const TargetRequest& request,
          const std::vector<const Task*>& tasks);
  Station(const DatabaseOptions& database, const Placement& placement, Urgency urgency);

  Measurer& TakeHardware();

  // Takes the hardware, and says so. It measures the hardware's bound if that is wanted, or if the
  // budget repays it.
  TuningContext Begin(const SearchOptions& search, const Portfolios& portfolios,
                      bool wants_bound = false);

  const Target& target() const { return target_; }
  Store& store() const { return *store_; }
  int64_t failures() const { return failures_; }  // Of candidates.

 private:
  std::unique_ptr<Connection> server_;
  std::unique_ptr<Store> store_;
  Target target_;
  Hardware workers_;
  Urgency urgency_ = Urgency::kInteractive;
  std::unique_ptr<Measurer> measurer_;
  int64_t failures_ = 0;
};

// One target's part in a command.
struct Stint {
  size_t index;  // Among the options' targets.
  Station station;
  std::string label;                     // Empty if it is the only one.
  std::function<double()> seconds_left;  // Empty without a limit.
};

// Has `tune` tune each distinct target, and joins the results. `portfolios` has those of each. A
// server's kinds of worker run at the same time, and this machine takes the targets in turn.
Report TuneEachTarget(const TuneOptions& options, const std::vector<Portfolios>& portfolios,
                      const std::function<Report(Stint&)>& tune);

// Fails at once for a target that is mistyped, or that this machine would have to run and cannot.
std::vector<PlatformWish> WishesOf(const TuneOptions& options);

// Adds to an error that has cut a run short that nothing is lost.
[[noreturn]] void FailResumably(const UserError& error);

}  // namespace tunesmith
