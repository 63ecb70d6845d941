#include "client/choose_platform.h"

#include <algorithm>
#include <map>
#include <set>
#include <thread>

#include "client/remote_measurer.h"
#include "support/processor.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using Census = std::map<Hardware, int64_t>;

template <typename Fits>
Census CountWorkers(const std::vector<WorkerStatus>& workers, Fits fits) {
  Census census;
  for (const WorkerStatus& status : workers) {
    if (fits(status.worker.hardware)) ++census[status.worker.hardware];
  }
  return census;
}

bool Offers(const Hardware& hardware, const PlatformWish& wish) {
  return hardware.target == wish.target || hardware.target.starts_with(wish.target + ":");
}

bool CanRun(const Hardware& hardware, const PlatformWish& wish) {
  const std::optional<Isa> wanted = LevelOf(wish.target);
  const std::optional<Isa> isa = IsaOfProcessor(hardware.processor);
  return hardware.processor == wish.target || (wanted && isa && Covers(*isa, *wanted));
}

Platform PlatformFor(const PlatformWish& wish, const std::string& target, int threads) {
  return {wish.names_target() ? wish.target : target, wish.threads.value_or(threads)};
}

void ExpectOne(const std::set<Platform>& choices, std::string_view why) {
  if (choices.size() == 1) return;
  const bool one_target = choices.begin()->target == choices.rbegin()->target;
  std::vector<std::string> flags;
  for (const auto& [target, threads] : choices) {
    flags.push_back(fmt::format("{}--threads {}",
                                one_target ? "" : "--target " + ShellWord(target) + " ", threads));
  }
  Fail(Status::kUsage, "{}\n  choose one: {}", why, Join(flags, " or "));
}

std::string List(const Census& census) {
  std::string text;
  for (const auto& [hardware, count] : census)
    text += fmt::format("\n    {}: {}", Describe(hardware), Count(count, "worker"));
  return text;
}

}  // namespace

std::optional<Placement> ChooseWorkers(const PlatformWish& wish,
                                       const std::vector<WorkerStatus>& workers) {
  Census census;
  for (const auto fits : {Offers, CanRun}) {
    if (!census.empty()) break;
    census = CountWorkers(workers, [&](const Hardware& hardware) {
      return fits(hardware, wish) && hardware.threads >= wish.threads.value_or(1);
    });
  }
  if (census.empty()) return std::nullopt;

  std::set<Platform> choices;
  for (const auto& [hardware, count] : census)
    choices.insert(PlatformFor(wish, hardware.target, hardware.threads));
  ExpectOne(choices, "several kinds of worker are connected:" + List(census));
  // What is left gives the same records, so any one kind will do, but never two together.
  const auto best = std::ranges::min_element(
      census, {}, [](const auto& entry) { return std::pair(entry.first.threads, -entry.second); });
  return Placement{*choices.begin(), best->first};
}

Placement AwaitWorkers(const PlatformWish& wish, Connection& server) {
  const std::string wanted =
      fmt::format("no worker for {}{}", wish.target,
                  wish.threads ? " with " + Count(*wish.threads, "thread") : "");
  const std::string address = ToString(server.access().address);
  const double limit = server.access().wait_seconds;
  const Stopwatch watch;
  for (bool told = false;; told = true) {
    const std::vector<WorkerStatus> workers = ListWorkers(server);
    if (std::optional<Placement> placement = ChooseWorkers(wish, workers)) return *placement;
    const Census all = CountWorkers(workers, [](const Hardware&) { return true; });
    const std::string others = all.empty() ? "" : "\n  connected are:" + List(all);
    if (watch.Seconds() >= limit) {
      Fail(Status::kUnavailable,
           "{} came in {:g} s{}\n  start one with `tune-worker --server {}`; --wait sets how long "
           "to wait",
           wanted, limit, others, address);
    }
    if (!told) {
      server.Note(fmt::format("note: {} is connected to {}; waiting up to {:g} s{}", wanted,
                              address, limit, others));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    ThrowIfInterrupted();
  }
}

std::optional<Platform> ChooseFromRecords(const PlatformWish& wish,
                                          const std::vector<Platform>& recorded) {
  const bool has_the_threads = std::ranges::count(recorded, wish.threads, &Platform::threads) > 0;
  std::set<Platform> choices;
  for (const auto& [target, threads] : recorded) {
    if (!has_the_threads || threads == wish.threads)
      choices.insert(PlatformFor(wish, target, threads));
  }
  if (choices.empty())
    return wish.names_target() ? std::optional(PlatformFor(wish, "", 1)) : std::nullopt;
  const std::string& first = choices.begin()->target;
  ExpectOne(choices, first == choices.rbegin()->target
                         ? fmt::format("the database has records for {} at several thread counts",
                                       Printable(first))
                         : "the database has records for several targets");
  return *choices.begin();
}

}  // namespace tunesmith
