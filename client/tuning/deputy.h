#pragma once

#include "client/tuning/options.h"
#include "support/subprocess.h"

// Anyone who may read can add a miss. So the compiler meets misses only in a process of its own,
// a deputy, whose time and memory are watched. Whatever becomes of that is an error like any other.
namespace tunesmith {

constexpr char kDeputyFlag[] = "--as-deputy";

// What `tune` does when it is started with that flag. Returns its exit status.
int ServeAsDeputy();

// Some misses of one platform, which share a budget.
struct MissRound {
  Placement placement;
  Urgency urgency = Urgency::kInteractive;
  SearchOptions search;
  std::vector<Miss> misses;
};

// It starts when it is first asked, and again after it has died. It serves one thread.
class Deputy {
 public:
  // As the function of that name. Status::kUnavailable means that no deputy could be started, and
  // any other but an interruption that the miss cannot be tuned.
  double CostOf(const Miss& miss);

  // Returns the ResultFields, and as "searched" whether there was time to try candidates. With no
  // misses, it only finds out whether anything can be measured.
  Json Tune(const DatabaseOptions& database, const MissRound& round);

 private:
  struct Limits {
    double cpu_seconds;  // Between two signs of progress.
    int64_t bytes;
  };

  Json Ask(const Json& request, const Limits& limits);
  void ExpectWithinLimits() const;

  std::optional<Subprocess> process_;
  Limits limits_{};
  double cpu_seconds_at_progress_ = 0;
};

}  // namespace tunesmith
