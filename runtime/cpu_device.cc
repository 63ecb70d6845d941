#include "runtime/cpu_device.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "runtime/hardware.h"
#include "runtime/last_error.h"

namespace tunesmith::runtime {
namespace {

bool OutOfMemory(int64_t bytes) {
  return Failure("out of memory: cannot allocate %" PRId64 " bytes", bytes);
}

}  // namespace

bool CpuDevice::Start(const Model& model, int threads) {
  model_ = model;
  const Plan& plan = *model.plan;
  if (const char* feature = MissingFeature(plan.isa, plan.features))
    return Failure("this CPU lacks %s, which the model was compiled for", feature);
  if (!arena_.Reserve(plan.arena_bytes) || !own_pages_.Allocate(plan.buffers.size))
    return OutOfMemory(plan.arena_bytes);
  if (threads == 0) threads = std::min(static_cast<int>(plan.threads), UsableCores());
  return pool_.Start(threads) || Failure("cannot start %d threads", threads);
}

bool CpuDevice::StartClock() {
  clock_start_ = MonotonicNanoseconds();
  return true;
}

bool CpuDevice::StopClock(double& seconds) {
  seconds = static_cast<double>(MonotonicNanoseconds() - clock_start_) * 1e-9;
  return true;
}

bool CpuDevice::Allocate(int64_t buffer, int64_t bytes, bool keep_contents, char*& address) {
  Pages& pages = own_pages_[buffer];
  if (!(keep_contents ? pages.Grow(bytes) : pages.Reserve(bytes))) return OutOfMemory(bytes);
  address = pages.data();
  return true;
}

bool CpuDevice::Accepts(const char* name, DLDevice place) const {
  return place.device_type == kDLCPU || place.device_type == kDLCUDAHost ||
         Failure("input \"%s\" is not in host memory: its device type is %d, and kDLCPU is 1", name,
                 place.device_type);
}

// An input may be an output of the last run, which this run would overwrite while it needs it.
bool CpuDevice::Import(int64_t buffer, DLDevice /*place*/, int64_t bytes, char*& address) {
  const char* source = address;
  const auto buffers = (*model_.plan)[model_.plan->buffers];
  for (int64_t index = 0; index < buffers.size; ++index) {
    if (!own_pages_[index].Contains(source)) continue;
    // The input takes over those pages, unless another has, and the run fills the ones it had.
    if (buffers[index].kind != Buffer::Kind::kInput) own_pages_[index].Swap(own_pages_[buffer]);
    return true;
  }
  if (!arena_.Contains(source)) return true;
  if (!Allocate(buffer, bytes, false, address)) return false;
  memmove(address, source, bytes);
  return true;
}

bool CpuDevice::Call(int64_t kernel, const Arguments& arguments) {
  const auto [addresses, count, sizes] = arguments;
  const KernelCall call = pool_.Call(addresses, sizes, addresses[count - 1]);
  const int64_t entry = (*model_.plan)[model_.plan->kernels][kernel];
  reinterpret_cast<KernelFunction>(const_cast<char*>(model_.code) + entry)(&call);
  return true;
}

bool CpuDevice::Call(Routine routine, const RoutineCall& call, const Extents& /*extents*/) {
  RunRoutine(routine, call);
  return true;
}

bool CpuDevice::Copy(void* to, const void* from, int64_t bytes) {
  memcpy(to, from, bytes);
  return true;
}

}  // namespace tunesmith::runtime
