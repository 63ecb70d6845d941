#include "client/remote/await_workers.h"

#include <thread>

#include "client/remote/measurer.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace tunesmith {

std::vector<Hardware> HardwareOfWorkers(Connection& server) {
  std::vector<Hardware> hardware;
  for (const WorkerStatus& status : ListWorkers(server)) hardware.push_back(status.worker.hardware);
  return hardware;
}

Placement AwaitWorkers(const PlatformWish& wish, Connection& server) {
  const std::string wanted =
      fmt::format("no worker for {}{}", wish.target,
                  wish.threads ? " with " + Count(*wish.threads, "thread") : "");
  const std::string address = ToString(server.access().address);
  const double limit = server.access().wait_seconds;
  const Stopwatch watch;
  for (bool told = false;; told = true) {
    const std::vector<Hardware> workers = HardwareOfWorkers(server);
    if (std::optional<Placement> placement = ChooseWorkers(wish, workers)) return *placement;
    const std::string others =
        workers.empty() ? "" : "\n  connected are:" + DescribeWorkers(workers);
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

}  // namespace tunesmith
