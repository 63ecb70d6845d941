#include "scheduler/thread_split.h"

#include <algorithm>

namespace tunesmith {
namespace {

constexpr int kOutput = 0;

// The first element of the output that a block writes, with every loop at its start.
std::optional<int64_t> FirstWritten(const Block& block, Bindings known) {
  for (const Statement& statement : block) {
    std::optional<int64_t> found;
    if (const auto* let = std::get_if<Let>(&statement)) {
      if (let->value.dtype() == DType::kI64)
        known.emplace_back(let->variable, Substitute(let->value, known));
    } else if (const auto* loop = std::get_if<For>(&statement)) {
      found = FirstWritten(loop->body,
                           known + Bindings{{loop->variable, Substitute(loop->begin, known)}});
    } else if (const auto* branch = std::get_if<If>(&statement)) {
      const Expr condition = Substitute(branch->condition, known);
      if (!IsInteger(condition, 0)) found = FirstWritten(branch->then, known);
      if (!found && !IsInteger(condition, 1)) found = FirstWritten(branch->otherwise, known);
    } else if (const auto* write = std::get_if<Write>(&statement);
               write && write->buffer == kOutput) {
      const Expr index = Substitute(write->index, known);
      found = AsInteger(index.op() == Op::kRamp ? index.arg(0) : index);
    }
    if (found) return found;
  }
  return std::nullopt;
}

}  // namespace

// The pool gives each thread a contiguous share of a region's tasks. So what tells is where the
// second thread starts: about as far into the output as into the tasks, or still in its first rows.
ThreadSplit SplitOf(const Kernel& kernel, const Workload& workload, int threads) {
  const int64_t span = AsInteger(SpanOf(workload.operands[kOutput])).value();
  for (const Statement& statement : kernel.body) {
    const auto* region = std::get_if<Parallel>(&statement);
    const int64_t tasks = region != nullptr ? AsInteger(region->count).value_or(threads) : 1;
    if (tasks <= 1 || threads == 1) continue;
    const int64_t task = std::max<int64_t>(1, tasks / threads);
    if (const std::optional<int64_t> start = FirstWritten(region->body, {{region->variable, task}}))
      return 2 * *start >= span / tasks * task ? ThreadSplit::kStretches
                                               : ThreadSplit::kInterleaved;
  }
  return ThreadSplit::kNone;
}

}  // namespace tunesmith
