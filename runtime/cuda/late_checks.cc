#include "runtime/cuda/late_checks.h"

#include <utility>

namespace tunesmith::runtime {

bool LateChecks::Add(const Driver& driver, GpuStream& stream, const Requirement& requirement,
                     const void* report) {
  constexpr int64_t kBytes = kCapacity * sizeof(Report);
  if (!on_host_.Holds(kBytes) &&
      !(on_device_.Allocate(driver, kBytes) && stream.Fill(on_device_.data(), 0, kBytes) &&
        on_host_.Allocate(driver, kBytes, GpuMemory::Place::kHost)))
    return false;
  if (count_ == kCapacity && !Settle(stream)) return false;
  if (!stream.Copy(ReportsIn(on_device_)[count_], report,
                   requirement.words * int64_t{sizeof(int64_t)}))
    return false;
  requirements_[count_++] = requirement;
  return true;
}

bool LateChecks::Settle(GpuStream& stream) {
  const int64_t count = std::exchange(count_, 0);
  if (!stream.Download(on_host_.data(), on_device_.data(), count * int64_t{sizeof(Report)}) ||
      !stream.Finish())
    return false;
  for (int64_t index = 0; index < count; ++index) {
    if (!requirements_[index].IsMetBy(ReportsIn(on_host_)[index])) return false;
  }
  return true;
}

}  // namespace tunesmith::runtime
