#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/library/arena.h"
#include "compiler/library/plan_writer.h"

namespace tunesmith {

// Gives values their memory while a plan's steps are written, in order. A buffer is reused as soon
// as its last reader has run. Those of fixed size share one arena.
class MemoryPlan {
 public:
  explicit MemoryPlan(PlanWriter& writer) : writer_(writer) {}

  struct Block {
    int64_t buffer = -1;
    int64_t arena_offset = -1;  // If it has a fixed size.
  };
  Block Allocate(const Expr& bytes);
  void Release(const Block& block);

  // Notes the reads by a graph's nodes and by its caller.
  void CountReads(const Graph& graph);

  // Has a value stand for memory that is not its own: a buffer, or that of another value.
  void Place(const ValueRef& value, int64_t buffer);
  void Share(const ValueRef& value, const ValueRef& source);

  bool IsPlaced(const ValueRef& value) { return homes_[OwnerOf(value).get()].block.buffer >= 0; }

  bool HaveOneBuffer(const ValueRef& a, const ValueRef& b) {
    return homes_[OwnerOf(a).get()].block.buffer == homes_[OwnerOf(b).get()].block.buffer;
  }

  // Gives a value a buffer: that of the stack which it extends, if any. If its size is not fixed, a
  // new one has no memory until it is resized.
  void Reserve(const ValueRef& value);
  void Resize(const ValueRef& value, const Expr& bytes, bool keep_contents = false);

  // Allocates the memory of a value on its first mention.
  runtime::Address AddressOf(const ValueRef& value, const Expr& bytes_further = 0);

  void FinishRead(const ValueRef& value);
  void ReleaseIfUnread(const ValueRef& value);

  int64_t arena_bytes() const { return arena_.size(); }

 private:
  struct Home {
    Block block;
    Expr offset = 0;  // In bytes.
    bool borrowed = false;
    int reads_left = 0;
  };

  Block NewBlock(const Expr& bytes);

  PlanWriter& writer_;
  Arena arena_;
  std::vector<int64_t> free_buffers_;             // Of those that are sized at run time.
  std::unordered_map<const Value*, Home> homes_;  // By owner.
};

inline Expr BytesOf(const Value& value) { return Product(value.shape) * SizeOf(value.dtype); }

}  // namespace tunesmith
