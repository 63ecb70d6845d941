#include "server/worker_hardware.h"

#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "support/processor.h"
#include "support/text.h"

namespace tunesmith {

Hardware DescribeHardware(std::string_view target, std::optional<int> threads) {
  if (target == "cuda" || target.starts_with("cuda:"))
    Fail(Status::kUnavailable, "target {}: this version has no CUDA back end", Quoted(target));
  const int cores = std::min(runtime::UsableCores(), kMaxJobThreads);
  if (threads > cores) {
    Fail(Status::kUsage, "--threads {} is more than the {} that this process may use", *threads,
         Count(cores, "core"));
  }
  const std::string processor = fmt::format("cpu:{}", HostProcessor(BestHostIsa()));
  Hardware hardware{processor, threads.value_or(cores), processor};
  if (target == "cpu" || target == processor) return hardware;

  const std::optional<Isa> level = LevelOf(target);
  if (!level) {
    Fail(Status::kUsage,
         "this machine is {}, not {}\n  use cpu, or a level that it has, such as cpu:{}", processor,
         Quoted(target), LevelName(BestHostIsa()));
  }
  hardware.target = target;
  ExpectRunnable({.name = hardware.target, .isa = *level});
  return hardware;
}

}  // namespace tunesmith
