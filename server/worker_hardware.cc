#include "server/worker_hardware.h"

#include "measure/gpu_bench.h"
#include "measure/local_measurer.h"
#include "runtime/hardware.h"
#include "support/processor.h"
#include "support/text.h"

namespace tunesmith {

std::optional<int> ChooseGpu(std::string_view target, std::optional<int> device) {
  if (NamesGpu(target)) return device.value_or(0);
  if (device) Fail(Status::kUsage, "--device picks a GPU, and needs --target cuda");
  return std::nullopt;
}

Hardware DescribeHardware(std::string_view target, std::optional<int> gpu,
                          std::optional<int> threads) {
  if (gpu) {
    const std::string name = fmt::format("cuda:sm_{}", DescribeGpu(*gpu).sm);
    if (target != "cuda" && target != name)
      Fail(Status::kUsage, "GPU {} is {}, not {}\n  use --target cuda", *gpu, name, Quoted(target));
    return {name, 1, name};
  }
  const int cores = std::min(runtime::UsableCores(), kMaxJobThreads);
  if (threads > cores) {
    Fail(Status::kUsage, "--threads {} is more than the {} that this process may use", *threads,
         Count(cores, "core"));
  }
  const Isa best = BestHostIsa();
  const std::string processor =
      fmt::format("cpu:{}", HostProcessor(best, runtime::HostFeatures(best)));
  Hardware hardware{processor, threads.value_or(cores), processor};
  if (target == "cpu" || target == processor) return hardware;

  const std::optional<Isa> level = LevelOf(target);
  if (!level) {
    Fail(Status::kUsage,
         "this machine is {}, not {}\n  use cpu, or a level that it has, such as cpu:{}", processor,
         Quoted(target), LevelName(best));
  }
  hardware.target = target;
  ExpectRunnable({.name = hardware.target, .isa = *level});
  return hardware;
}

}  // namespace tunesmith
