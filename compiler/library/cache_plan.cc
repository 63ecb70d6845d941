#include "compiler/library/cache_plan.h"

#include <algorithm>

#include "compiler/ops/shape_rules.h"
#include "support/text.h"

namespace tunesmith {

using runtime::Step;

CachePlan::CachePlan(const Cache& cache, PlanWriter& writer, MemoryPlan& memory)
    : cache_(cache),
      writer_(writer),
      memory_(memory),
      last_room_(Variable("last_" + cache.room->name)),
      remembered_{{Variable("last_" + cache.length->name), cache.next_length}} {
  for (const Cache::Member& member : cache.members)
    memory.Place(member.value, writer.AddBuffer({runtime::Buffer::Kind::kSizedAtRunTime}));
  writer.Assign({{cache.length, remembered_[0].first}});
}

void CachePlan::MakeRoom() {
  for (const auto& [name, value, length_axis] : cache_.members) {
    for (int axis = 0; axis < RankOf(value); ++axis) {
      const Expr& dim = value->shape[axis];
      const auto is_it = [&](const auto& pair) { return Same(pair.second, dim); };
      if (axis == length_axis || AsInteger(dim) || std::ranges::any_of(remembered_, is_it))
        continue;
      const Expr last = Variable(fmt::format("{}_{}", last_room_->name, remembered_.size()));
      remembered_.emplace_back(last, dim);
      writer_.AddStep(
          {.kind = Step::Kind::kRequire,
           .sizes = {Or(Equal(cache_.length, 0), Equal(last, dim)), last, dim},
           .message = fmt::format("the session holds {1} with size {0} on axis {2}, and this call "
                                  "has {0}: reset it",
                                  runtime::kNumberMark, Quoted(name), axis)});
    }
  }
  writer_.Assign({{cache_.room, Select(LessEqual(cache_.longest, last_room_), last_room_,
                                       Max(cache_.longest, last_room_ * 2))}});
  // Nothing moves until all have their memory.
  for (const auto& [name, value, axis] : cache_.members)
    memory_.Resize(value, Product(With(value->shape, axis, cache_.room)) * SizeOf(value->dtype),
                   true);
  writer_.If(
      And(Less(last_room_, cache_.room), Less(0, cache_.length)),
      [&] {
        for (const Cache::Member& member : cache_.members) Spread(member);
      },
      [] {});
  writer_.Assign({{last_room_, cache_.room}});
}

// From the last row down. The room has at least doubled, so no row lands on itself.
void CachePlan::Spread(const Cache::Member& member) {
  const ValueRef& value = member.value;
  const Expr step = value->strides[member.axis] * SizeOf(value->dtype);
  const Expr row = Variable("cache_row");
  writer_.Assign({{row, Product(Sublist(value->shape, 0, member.axis)) - 1}});
  writer_.While(Less(0, row), [&] {
    writer_.AddStep({Step::Kind::kCopy,
                     0,
                     {memory_.AddressOf(value, row * cache_.room * step),
                      memory_.AddressOf(value, row * last_room_ * step)},
                     {cache_.length * step}});
    writer_.Assign({{row, row - 1}});
  });
}

void CachePlan::Commit() { writer_.Assign(remembered_); }

}  // namespace tunesmith
