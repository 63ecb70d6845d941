#include "scheduler/choose_platform.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/targets.h"
#include "runtime/hardware.h"
#include "support/processor.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using Census = std::map<Hardware, int64_t>;

template <typename Fits>
Census CountWorkers(const std::vector<Hardware>& workers, Fits fits) {
  Census census;
  for (const Hardware& hardware : workers) {
    if (fits(hardware)) ++census[hardware];
  }
  return census;
}

bool Offers(const Hardware& hardware, const PlatformWish& wish) {
  return wish.Takes(hardware.target);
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

Target LocalTarget(const TargetRequest& request) {
  Target target = ResolveTarget(request.spelling);
  if (target.gpu) return target;
  target.threads =
      request.threads.value_or(MeansHost(request.spelling) ? runtime::UsableCores() : 1);
  return target;
}

std::optional<Target> ChooseTarget(const TargetRequest& request,
                                   const std::vector<const Task*>& tasks, Store* store,
                                   const ListHardware& workers) {
  const bool named = !MeansHost(request.spelling);
  if (store == nullptr || (!workers && !named)) return LocalTarget(request);
  const PlatformWish wish = WishOf(request);
  if (named && wish.threads) return LocalTarget(request);
  if (workers) {
    if (const std::optional<Placement> placement = ChooseWorkers(wish, workers()))
      return TargetOn(placement->platform);
  }
  std::vector<std::string> workloads;
  workloads.reserve(tasks.size());
  for (const Task* task : tasks) workloads.push_back(task->workload.key);
  const std::optional<Platform> platform =
      ChooseFromRecords(wish, store->Platforms(wish.target, workloads));
  return platform ? std::optional(TargetOn(*platform)) : std::nullopt;
}

PlatformWish WishOf(const TargetRequest& request) {
  const std::string name = TargetNameOrKind(request.spelling);
  return {name, NamesGpu(name) ? 1 : request.threads};
}

Passes PassesFor(const PlatformWish& wish) {
  return NamesGpu(wish.target) ? Passes::kForGpus : Passes::kForCpus;
}

Target TargetOn(const Platform& platform) {
  Target target = ResolveTarget(platform.target);
  target.threads = platform.threads;
  return target;
}

std::optional<Placement> ChooseWorkers(const PlatformWish& wish,
                                       const std::vector<Hardware>& workers) {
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

std::string DescribeWorkers(const std::vector<Hardware>& workers) {
  return List(CountWorkers(workers, [](const Hardware&) { return true; }));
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
