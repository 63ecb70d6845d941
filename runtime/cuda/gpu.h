#pragma once

#include "runtime/cuda/driver.h"
#include "runtime/cuda/image.h"
#include "runtime/memory.h"

// Owners of the driver's resources. A function that returns false has set the last error. All but
// a Gpu itself are used and destroyed while their Gpu is entered.

namespace tunesmith::runtime {

struct GpuDescription {
  int device = 0;  // The driver's handle.
  char name[128] = "";
  int sm = 0;
  int shared_bytes = 0;  // The most for one block.
  int l2_bytes = 0;
};

// Makes no context, so it takes none of the GPU's memory.
bool Describe(const Driver& driver, int ordinal, GpuDescription& gpu);

// Whether a GPU can run the code that was compiled for `sm`.
bool CanRun(const GpuDescription& gpu, int64_t sm);

// A GPU's primary context, which it shares with the CUDA runtime and all that is built on it.
class Gpu {
 public:
  Gpu() = default;
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  // That of the calling thread's context, or the first if it has none.
  static constexpr int kCurrent = -1;
  bool Open(int ordinal);

  // Between these two, its context is the calling thread's.
  bool Enter();
  void Leave();
  // Enters for good, so that what it owns can be destroyed. Leaves the last error alone.
  void EnterToClose();

  const Driver& driver() const { return driver_; }
  int ordinal() const { return ordinal_; }
  const GpuDescription& description() const { return description_; }

 private:
  int CurrentOrdinal() const;

  Driver driver_;
  int ordinal_ = 0;
  GpuDescription description_;
  Driver::Handle context_ = nullptr;
  bool entered_ = false;
};

// Memory on the GPU, or else pinned on the host, where copies run at full speed.
class GpuMemory {
 public:
  enum class Place : bool { kDevice, kHost };

  GpuMemory() = default;
  GpuMemory(const GpuMemory&) = delete;
  GpuMemory& operator=(const GpuMemory&) = delete;
  ~GpuMemory() { Release(); }

  // Drops what it had, which no unfinished work may use.
  bool Allocate(const Driver& driver, int64_t bytes, Place place = Place::kDevice);
  void Swap(GpuMemory& other);

  bool Holds(int64_t bytes) const { return data_ != nullptr && bytes >= 0 && bytes <= size_; }
  char* data() const { return data_; }
  int64_t size() const { return size_; }

 private:
  void Release();

  const Driver* driver_ = nullptr;
  char* data_ = nullptr;
  int64_t size_ = 0;
  Place place_ = Place::kDevice;
};

// An image, loaded. The image has to outlive it.
class GpuKernel {
 public:
  GpuKernel() = default;
  GpuKernel(const GpuKernel&) = delete;
  GpuKernel& operator=(const GpuKernel&) = delete;
  ~GpuKernel();

  // Called once.
  bool Load(const Gpu& gpu, const GpuImage& image);

  const GpuImage& image() const { return *image_; }
  Driver::Handle function(int64_t launch) const { return functions_[launch]; }

 private:
  bool LoadModule(const GpuDescription& gpu);

  const Driver* driver_ = nullptr;
  const GpuImage* image_ = nullptr;
  Driver::Handle module_ = nullptr;
  Array<Driver::Handle> functions_;
};

}  // namespace tunesmith::runtime
