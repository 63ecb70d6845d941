#include "compiler/library/memory_plan.h"

namespace tunesmith {

using runtime::Buffer;
using runtime::Step;

MemoryPlan::Block MemoryPlan::NewBlock(const Expr& bytes) {
  if (const std::optional<int64_t> fixed = AsInteger(bytes)) {
    const int64_t offset = arena_.Allocate(*fixed);
    return {writer_.AddBuffer({Buffer::Kind::kArena, offset}), offset};
  }
  if (free_buffers_.empty()) return {writer_.AddBuffer({Buffer::Kind::kSizedAtRunTime})};
  const Block block{free_buffers_.back()};
  free_buffers_.pop_back();
  return block;
}

MemoryPlan::Block MemoryPlan::Allocate(const Expr& bytes) {
  const Block block = NewBlock(bytes);
  if (block.arena_offset < 0) writer_.AddStep({Step::Kind::kAllocate, block.buffer, {}, {bytes}});
  return block;
}

void MemoryPlan::Release(const Block& block) {
  if (block.arena_offset < 0) return free_buffers_.push_back(block.buffer);
  arena_.Release(block.arena_offset);
}

void MemoryPlan::CountReads(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    for (const ValueRef& input : node.inputs) ++homes_[OwnerOf(input).get()].reads_left;
  }
  for (const Port& output : graph.outputs) ++homes_[OwnerOf(output.value).get()].reads_left;
}

void MemoryPlan::Place(const ValueRef& value, int64_t buffer) {
  Home& home = homes_[value.get()];
  home.block = {buffer};
  home.borrowed = true;
}

void MemoryPlan::Share(const ValueRef& value, const ValueRef& source) {
  const Home home = homes_.at(OwnerOf(source).get());
  Place(value, home.block.buffer);
  homes_[value.get()].offset = home.offset + source->offset * SizeOf(source->dtype);
}

void MemoryPlan::Reserve(const ValueRef& value) {
  if (value->extends) return Share(value, value->extends);
  homes_[value.get()].block = NewBlock(BytesOf(*value));
}

void MemoryPlan::Resize(const ValueRef& value, const Expr& bytes, bool keep_contents) {
  const Block& block = homes_.at(value.get()).block;
  if (block.arena_offset >= 0) return;
  writer_.AddStep(
      {keep_contents ? Step::Kind::kGrow : Step::Kind::kAllocate, block.buffer, {}, {bytes}});
}

runtime::Address MemoryPlan::AddressOf(const ValueRef& value, const Expr& bytes_further) {
  Home& home = homes_[OwnerOf(value).get()];
  if (home.block.buffer < 0) home.block = Allocate(BytesOf(*OwnerOf(value)));
  return {home.block.buffer,
          writer_.RegisterFor(home.offset + value->offset * SizeOf(value->dtype) + bytes_further)};
}

void MemoryPlan::FinishRead(const ValueRef& value) {
  --homes_[OwnerOf(value).get()].reads_left;
  ReleaseIfUnread(value);
}

void MemoryPlan::ReleaseIfUnread(const ValueRef& value) {
  const Home& home = homes_[OwnerOf(value).get()];
  if (home.reads_left == 0 && home.block.buffer >= 0 && !home.borrowed) Release(home.block);
}

}  // namespace tunesmith
