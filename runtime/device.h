#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "runtime/plan.h"
#include "runtime/requirement.h"
#include "runtime/routines.h"

namespace tunesmith::runtime {

// Where one session's tensors live and its kernels run. Only the device may read through its
// addresses. A method that returns false has set the last error.
class Device {
 public:
  struct Arguments {
    void* const* addresses;  // The last is the scratch.
    int64_t count;
    const int64_t* sizes;
  };

  // Of a routine's buffers, of which the outputs come first.
  struct Extents {
    const int64_t* bytes;
    int64_t count;
    int64_t outputs;
  };

  virtual bool Start(const Model& model, int threads) = 0;
  virtual const char* weights() const = 0;
  virtual char* arena() const = 0;

  // All that follows comes between these two. Work may lag behind until the second returns.
  virtual bool BeginRun() = 0;
  virtual bool EndRun(bool succeeded) = 0;

  virtual bool StartClock() = 0;
  virtual bool StopClock(double& seconds) = 0;

  // Gives a buffer memory of its own.
  virtual bool Allocate(int64_t buffer, int64_t bytes, bool keep_contents, char*& address) = 0;

  // Whether the input called `name` may be in that place.
  virtual bool Accepts(const char* name, DLDevice place) const = 0;
  // Turns the address of the caller's data into that of an input buffer, for this run.
  virtual bool Import(int64_t buffer, DLDevice place, int64_t bytes, char*& address) = 0;
  // Turns a tensor at an address of the device into one for the caller.
  virtual bool Export(int64_t output, int64_t bytes, DLTensor& tensor) = 0;

  virtual bool Call(int64_t kernel, const Arguments& arguments) = 0;
  virtual bool Call(Routine routine, const RoutineCall& call, const Extents& extents) = 0;
  virtual bool Copy(void* to, const void* from, int64_t bytes) = 0;
  // The failure may show later, but before any routine runs, and in place of any later one.
  virtual bool Require(const Requirement& requirement, const void* report) = 0;

 protected:
  ~Device() = default;  // A virtual one would need libstdc++'s operator delete.
};

}  // namespace tunesmith::runtime
