#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "compiler/loops/kernel.h"

namespace tunesmith {

// Writes a kernel as straight C++ whose nesting is the kernel's. A loop of one iteration and a
// branch on a constant leave only their bodies.
class LoopBuilder {
 public:
  using Body = std::function<void()>;
  using IndexedBody = std::function<void(const Expr& index)>;

  LoopBuilder(std::vector<KernelBuffer> arguments, Exprs sizes);

  // These return the new buffer's number. A shared one belongs to the launch that is being written.
  int Scratch(DType dtype, const Expr& elements);
  int Shared(DType dtype, int64_t elements);
  int AddBuffer(KernelBuffer buffer);
  void Retype(int buffer, DType dtype) { kernel_.buffers[buffer].dtype = dtype; }
  // Returns where in the scratch they start.
  Expr ReserveScratch(const Expr& bytes);

  void For(std::string_view name, const Expr& begin, const Expr& end, const IndexedBody& body);
  void For(std::string_view name, const Expr& count, const IndexedBody& body) {
    For(name, 0, count, body);
  }
  void UnrolledFor(std::string_view name, const Expr& count, int64_t unroll,
                   const IndexedBody& body);
  // One loop for each axis, the first outermost.
  void For(const Axes& axes, const std::function<void(const Bindings& point)>& body);

  void Parallel(const Expr& tasks, const IndexedBody& body);
  // The same on at most `workers` threads, each with a number. Zero sets no limit.
  void Parallel(const Expr& tasks, int workers,
                const std::function<void(const Expr& task, const Expr& worker)>& body);
  // Divides the indices below `count` evenly among `tasks` parallel tasks.
  void ParallelFor(std::string_view name, const Expr& count, int64_t tasks,
                   const IndexedBody& body);

  struct Grid {
    Expr blocks;  // May be sized at run time.
    int64_t threads;
    int64_t resident = 1;
  };
  void Launch(const Grid& grid,
              const std::function<void(const Expr& block, const Expr& thread)>& body);
  void Barrier();
  Expr Exchange(const Expr& value, int64_t mask);
  Expr Mma(const Expr& sums, const Expr& a, DType a_type, const Expr& b, DType b_type);
  Expr LoadMatrices(int count, int buffer, const Expr& index, bool transposed = false);
  // It takes no registers if `value` is a load of whole, aligned words, with no fill but zero.
  void StoreAsync(int buffer, const Expr& index, const Expr& value);
  void AwaitWrites(int64_t pending);
  Expr Arrive(const Expr& counter, int64_t count);

  void If(const Expr& condition, const Body& then, const Body& otherwise = {});

  Expr Let(std::string_view name, const Expr& value);
  Expr Assignable(std::string_view name, const Expr& initial);
  void Assign(const Expr& variable, const Expr& value);

  void Store(int buffer, const Expr& index, const Expr& value);
  void Prefetch(int buffer, const Expr& index, Prefetch::Into into);

  // Takes what `body` writes out of the kernel, and puts statements in.
  Block Collect(const Body& body);
  void Append(Block statements);

  Kernel Finish() && { return std::move(kernel_); }

 private:
  Expr NewVariable(std::string_view name, Type type);

  Kernel kernel_;
  int64_t shared_bytes_ = 0;
  std::map<std::string, int, std::less<>> name_counts_;
};

}  // namespace tunesmith
