#include "runtime/cuda/gpu_device.h"

#include <algorithm>

#include "runtime/kernel.h"
#include "runtime/last_error.h"

namespace tunesmith::runtime {
namespace {

bool IsOnHost(DLDevice place) {
  return place.device_type == kDLCPU || place.device_type == kDLCUDAHost;
}

int64_t Aligned(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

}  // namespace

GpuDevice::~GpuDevice() {
  gpu_.EnterToClose();
  if (resident_ == nullptr) return;
  stream_.ForgetStretches();
  resident_->Release();
}

bool GpuDevice::Start(const Model& model, int /*threads*/) {
  const Plan& plan = *model.plan;
  if (!own_memory_.Allocate(plan.buffers.size) || !host_outputs_.Allocate(plan.outputs.size) ||
      !staged_.Allocate(plan.max_arguments))
    return Failure("out of memory");
  if (!gpu_.Open(Gpu::kCurrent) || !CanRun(gpu_.description(), plan.sm)) return false;
  resident_ = ResidentModel::Acquire(model, gpu_.ordinal());
  const bool started = resident_ != nullptr && gpu_.Enter() && stream_.Open(gpu_.driver()) &&
                       arena_.Allocate(gpu_.driver(), plan.arena_bytes);
  gpu_.Leave();
  return started;
}

bool GpuDevice::BeginRun() {
  has_device_input_ = false;
  stream_.Rewind();
  return gpu_.Enter();
}

// A run that has failed still does the work before the failure, which may hold an earlier one, or
// move a cache to where the plan now has it.
bool GpuDevice::EndRun(bool succeeded) {
  succeeded = checks_.Settle(stream_) && succeeded;
  if (!succeeded) stream_.Abandon();
  gpu_.Leave();
  return succeeded;
}

bool GpuDevice::Allocate(int64_t buffer, int64_t bytes, bool keep_contents, char*& address) {
  GpuMemory& memory = own_memory_[buffer];
  if (!memory.Holds(bytes)) {
    GpuMemory other;
    // To replace memory takes a wait, and a decoder's tensors grow a little with every token.
    const int64_t ample = memory.size() + (keep_contents ? memory.size() : memory.size() / 4);
    if (!other.Allocate(gpu_.driver(), bytes >= 0 ? std::max(bytes, ample) : bytes)) return false;
    if (memory.data() != nullptr) {
      if (!stream_.Copy(other.data(), memory.data(), keep_contents ? memory.size() : 0) ||
          !stream_.Finish())
        return false;
      stream_.ForgetStretches();
    }
    memory.Swap(other);
  }
  address = memory.data();
  return true;
}

bool GpuDevice::Accepts(const char* name, DLDevice place) const {
  if (IsOnHost(place) || place.device_type == kDLCUDAManaged) return true;
  if (place.device_type != kDLCUDA) {
    return Failure("input \"%s\" is in neither host nor CUDA memory: its device type is %d", name,
                   place.device_type);
  }
  return place.device_id == gpu_.ordinal() ||
         Failure("input \"%s\" is on GPU %d, and the session on GPU %d", name, place.device_id,
                 gpu_.ordinal());
}

// Even what is on the GPU is copied. Kernels and graphs then find it aligned and in one place, and
// it may be an output of the last run. That copy is issued alone, so that graphs stay the same.
bool GpuDevice::Import(int64_t buffer, DLDevice place, int64_t bytes, char*& address) {
  const char* source = address;
  if (!Allocate(buffer, bytes, false, address)) return false;
  if (IsOnHost(place)) return stream_.Upload(address, source, bytes);
  has_device_input_ = true;
  return stream_.Copy(address, source, bytes) && stream_.Flush();
}

bool GpuDevice::Export(int64_t output, int64_t bytes, DLTensor& tensor) {
  if (has_device_input_) {
    tensor.device = {kDLCUDA, gpu_.ordinal()};
    return true;
  }
  GpuMemory& copy = host_outputs_[output];
  if (!ReservePinned(copy, bytes) || !stream_.Download(copy.data(), tensor.data, bytes))
    return false;
  tensor.data = copy.data();
  return true;
}

bool GpuDevice::Call(int64_t kernel, const Arguments& arguments) {
  return stream_.Launch(resident_->kernel(kernel), arguments.addresses, arguments.count,
                        arguments.sizes);
}

bool GpuDevice::Call(Routine routine, const RoutineCall& call, const Extents& extents) {
  int64_t total = 0;
  for (int64_t index = 0; index < extents.count; ++index) total += Aligned(extents.bytes[index]);
  if (!ReservePinned(staging_, total)) return false;
  char* next = staging_.data();
  for (int64_t index = 0; index < extents.count; next += Aligned(extents.bytes[index++])) {
    staged_[index] = next;
    if (index >= extents.outputs &&
        !stream_.Download(next, call.buffers[index], extents.bytes[index]))
      return false;
  }
  if (!checks_.Settle(stream_)) return false;
  RunRoutine(routine, {staged_.begin(), call.sizes, call.found, call.draws});
  for (int64_t index = 0; index < extents.outputs; ++index) {
    if (!stream_.Upload(call.buffers[index], staged_[index], extents.bytes[index])) return false;
  }
  return true;
}

// An upload may still be reading the old memory.
bool GpuDevice::ReservePinned(GpuMemory& memory, int64_t bytes) {
  if (memory.Holds(bytes)) return true;
  return (memory.data() == nullptr || stream_.Finish()) &&
         memory.Allocate(gpu_.driver(), bytes, GpuMemory::Place::kHost);
}

}  // namespace tunesmith::runtime
