#include "runtime/cuda/gpu.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "runtime/last_error.h"

namespace tunesmith::runtime {

bool Describe(const Driver& driver, int ordinal, GpuDescription& gpu) {
  int count = 0;
  if (!driver.init(0) || !driver.count_devices(&count)) return false;
  if (ordinal >= count)
    return Failure("no GPU number %d: the NVIDIA driver sees %d, numbered from 0", ordinal, count);
  const auto get = [&](int& value, int attribute) {
    return driver.get_attribute(&value, attribute, gpu.device);
  };
  int major = 0;
  int minor = 0;
  if (!driver.get_device(&gpu.device, ordinal) ||
      !driver.get_name(gpu.name, sizeof(gpu.name) - 1, gpu.device) || !get(major, Driver::kMajor) ||
      !get(minor, Driver::kMinor) || !get(gpu.shared_bytes, Driver::kMostSharedBytes) ||
      !get(gpu.l2_bytes, Driver::kL2Bytes))
    return false;
  constexpr int kOldest = 75;
  gpu.sm = 10 * major + minor;
  return gpu.sm >= kOldest ||
         Failure("GPU %d, %s, is sm_%d, and the oldest that is supported is sm_%d", ordinal,
                 gpu.name, gpu.sm, kOldest);
}

bool CanRun(const GpuDescription& gpu, int64_t sm) {
  return gpu.sm >= sm || Failure("the GPU, %s, is sm_%d, and cannot run code for cuda:sm_%" PRId64,
                                 gpu.name, gpu.sm, sm);
}

Gpu::~Gpu() {
  Leave();
  if (context_ != nullptr) driver_.release_context.Try(description_.device);
}

bool Gpu::Open(int ordinal) {
  if (!driver_.init(0)) return false;
  ordinal_ = ordinal == kCurrent ? CurrentOrdinal() : ordinal;
  return Describe(driver_, ordinal_, description_) &&
         driver_.retain_context(&context_, description_.device);
}

int Gpu::CurrentOrdinal() const {
  int current = 0;
  if (driver_.current_device.Try(&current) != 0) return 0;
  for (int ordinal = 0, device = 0; driver_.get_device.Try(&device, ordinal) == 0; ++ordinal) {
    if (device == current) return ordinal;
  }
  return 0;
}

bool Gpu::Enter() {
  entered_ = entered_ || driver_.push_context(context_);
  return entered_;
}

void Gpu::EnterToClose() {
  entered_ = entered_ || (context_ != nullptr && driver_.push_context.Try(context_) == 0);
}

void Gpu::Leave() {
  Driver::Handle popped = nullptr;
  if (entered_) driver_.pop_context.Try(&popped);
  entered_ = false;
}

bool GpuMemory::Allocate(const Driver& driver, int64_t bytes, Place place) {
  Release();
  const size_t size = std::max<int64_t>(bytes, 1);
  Driver::Pointer pointer = 0;
  void* pinned = nullptr;
  const bool on_host = place == Place::kHost;
  const int status = bytes < 0 ? Driver::kOutOfMemory
                     : on_host ? driver.allocate_pinned.Try(&pinned, size)
                               : driver.allocate.Try(&pointer, size);
  if (status != 0) {
    Failure("%s: cannot allocate %" PRId64 " bytes %s",
            status == Driver::kOutOfMemory ? "out of memory" : driver.Describe(status), bytes,
            on_host ? "of pinned memory" : "on the GPU");
    return BlameDevice();
  }
  driver_ = &driver;
  data_ = on_host ? static_cast<char*>(pinned) : reinterpret_cast<char*>(pointer);
  size_ = bytes;
  place_ = place;
  return true;
}

void GpuMemory::Swap(GpuMemory& other) {
  std::swap(driver_, other.driver_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(place_, other.place_);
}

void GpuMemory::Release() {
  if (data_ == nullptr) return;
  place_ == Place::kHost ? driver_->free_pinned.Try(data_)
                         : driver_->free.Try(ToDevicePointer(data_));
  data_ = nullptr;
  size_ = 0;
}

GpuKernel::~GpuKernel() {
  if (module_ != nullptr) driver_->unload_module.Try(module_);
}

bool GpuKernel::Load(const Gpu& gpu, const GpuImage& image) {
  constexpr int64_t kSharedWithoutAsking = 48 << 10;
  driver_ = &gpu.driver();
  image_ = &image;
  if (!CanRun(gpu.description(), image.sm) || !LoadModule(gpu.description())) return false;
  if (!functions_.Allocate(image.launches.size)) return Failure("out of memory");
  for (int64_t index = 0; index < functions_.size(); ++index) {
    char name[32];
    snprintf(name, sizeof(name), "launch_%" PRId64, index);
    const auto shared_bytes = static_cast<int>(image[image.launches][index].shared_bytes);
    if (shared_bytes > gpu.description().shared_bytes) {
      return Failure(
          "a kernel needs %d bytes of shared memory, and the GPU has %d; compile for cuda:sm_%d",
          shared_bytes, gpu.description().shared_bytes, gpu.description().sm);
    }
    if (!driver_->get_function(&functions_[index], module_, name) ||
        (shared_bytes > kSharedWithoutAsking &&
         !driver_->set_function_attribute(functions_[index], Driver::kDynamicSharedBytes,
                                          shared_bytes)))
      return false;
  }
  return true;
}

// A cubin runs only within its major version.
bool GpuKernel::LoadModule(const GpuDescription& gpu) {
  const GpuImage& image = *image_;
  if (gpu.sm / 10 == image.sm / 10 &&
      driver_->load_module.Try(&module_, image[image.cubin].data) == 0)
    return true;
  const int status = driver_->load_module.Try(&module_, image[image.ptx].data);
  if (status == 0) return true;
  module_ = nullptr;
  if (status == Driver::kOutOfMemory)
    return Failure("out of memory: cannot load a kernel onto the GPU");
  int version = 0;
  driver_->version.Try(&version);
  return Failure("the NVIDIA driver cannot load a kernel for cuda:sm_%" PRId64
                 ": %s (CUDA error %d); it supports CUDA %d.%d, and must not be older than the "
                 "NVRTC that compiled the kernel",
                 image.sm, driver_->Describe(status), status, version / 1000, version % 1000 / 10);
}

}  // namespace tunesmith::runtime
