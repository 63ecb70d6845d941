#include "compiler/loops/builder.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "runtime/kernel.h"
#include "support/arithmetic.h"

namespace tunesmith {

LoopBuilder::LoopBuilder(std::vector<KernelBuffer> arguments, Exprs sizes)
    : kernel_{.buffers = std::move(arguments), .sizes = std::move(sizes)} {}

int LoopBuilder::Scratch(DType dtype, const Expr& elements) {
  using runtime::kAlignment;
  const Expr lines = (elements * SizeOf(dtype) + (kAlignment - 1)) / kAlignment;
  return AddBuffer(
      {dtype, KernelBuffer::Space::kScratch, ReserveScratch(lines * kAlignment), kAlignment});
}

int LoopBuilder::AddBuffer(KernelBuffer buffer) {
  kernel_.buffers.push_back(std::move(buffer));
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

Expr LoopBuilder::ReserveScratch(const Expr& bytes) {
  return std::exchange(kernel_.scratch_bytes, kernel_.scratch_bytes + bytes);
}

int LoopBuilder::Shared(DType dtype, int64_t elements) {
  constexpr int64_t kAlignment = 16;
  kernel_.buffers.push_back({dtype, KernelBuffer::Space::kShared, shared_bytes_, kAlignment});
  shared_bytes_ += RoundUp(elements * SizeOf(dtype), kAlignment);
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

void LoopBuilder::For(std::string_view name, const Expr& begin, const Expr& end,
                      const IndexedBody& body) {
  if (const std::optional<int64_t> count = AsInteger(end - begin); count && *count <= 1) {
    if (*count == 1) body(begin);
    return;
  }
  const Expr index = NewVariable(name, {});
  Block block = Collect([&] { body(index); });
  kernel_.body.emplace_back(tunesmith::For{index, begin, end, std::move(block)});
}

void LoopBuilder::UnrolledFor(std::string_view name, const Expr& count, int64_t unroll,
                              const IndexedBody& body) {
  For(name, count, body);
  if (AsInteger(count).value_or(2) > 1)
    std::get<tunesmith::For>(kernel_.body.back()).unroll = unroll;
}

void LoopBuilder::For(const Axes& axes, const std::function<void(const Bindings&)>& body) {
  if (axes.empty()) return body({});
  For(axes[0].variable->name, axes[0].extent, [&](const Expr& index) {
    For(Axes(axes.begin() + 1, axes.end()),
        [&](const Bindings& inner) { body(Bindings{{axes[0].variable, index}} + inner); });
  });
}

void LoopBuilder::Parallel(const Expr& tasks, const IndexedBody& body) {
  if (IsInteger(tasks, 1)) return body(0);
  const Expr task = NewVariable("task", {});
  Block block = Collect([&] { body(task); });
  kernel_.body.emplace_back(tunesmith::Parallel{task, tasks, std::move(block)});
}

void LoopBuilder::Parallel(const Expr& tasks, int workers,
                           const std::function<void(const Expr&, const Expr&)>& body) {
  if (workers == 1 || IsInteger(tasks, 1))
    return For("task", tasks, [&](const Expr& task) { body(task, 0); });
  const Expr worker = NewVariable("worker", {});
  Parallel(tasks, [&](const Expr& task) { body(task, worker); });
  auto& region = std::get<tunesmith::Parallel>(kernel_.body.back());
  region.worker = worker;
  region.workers = workers;
}

void LoopBuilder::ParallelFor(std::string_view name, const Expr& count, int64_t tasks,
                              const IndexedBody& body) {
  if (const std::optional<int64_t> fixed = AsInteger(count); fixed && *fixed <= tasks) {
    return Parallel(count, body);
  }
  Parallel(tasks, [&](const Expr& task) {
    For(name, task * count / tasks, (task + 1) * count / tasks, body);
  });
}

void LoopBuilder::Launch(const Grid& grid,
                         const std::function<void(const Expr&, const Expr&)>& body) {
  if (RangeOf(grid.blocks).max <= 0) return;
  const Expr block = NewVariable("block", {});
  const Expr thread = NewVariable("thread", {});
  Block statements = Collect([&] { body(block, thread); });
  kernel_.body.emplace_back(tunesmith::Launch{block, thread, grid.blocks, grid.threads,
                                              grid.resident, std::exchange(shared_bytes_, 0),
                                              std::move(statements)});
}

void LoopBuilder::Barrier() { kernel_.body.emplace_back(tunesmith::Barrier{}); }

Expr LoopBuilder::Exchange(const Expr& value, int64_t mask) {
  Expr variable = NewVariable("other", value.type());
  kernel_.body.emplace_back(tunesmith::Exchange{variable, value, mask});
  return variable;
}

Expr LoopBuilder::Mma(const Expr& sums, const Expr& a, DType a_type, const Expr& b, DType b_type) {
  Expr variable = NewVariable("product", sums.type());
  kernel_.body.emplace_back(tunesmith::Mma{variable, sums, a, b, a_type, b_type});
  return variable;
}

Expr LoopBuilder::LoadMatrices(int count, int buffer, const Expr& index, bool transposed) {
  Expr variable = NewVariable("matrices", {DType::kU32, count});
  kernel_.body.emplace_back(tunesmith::LoadMatrices{variable, buffer, index, transposed});
  return variable;
}

void LoopBuilder::StoreAsync(int buffer, const Expr& index, const Expr& value) {
  kernel_.body.emplace_back(Write{buffer, index, Broadcast(value, index.lanes()), true});
}

void LoopBuilder::AwaitWrites(int64_t pending) {
  kernel_.body.emplace_back(tunesmith::AwaitWrites{pending});
}

Expr LoopBuilder::Arrive(const Expr& counter, int64_t count) {
  Expr variable = NewVariable("last", {DType::kBool});
  kernel_.body.emplace_back(tunesmith::Arrive{variable, counter, count});
  return variable;
}

void LoopBuilder::If(const Expr& condition, const Body& then, const Body& otherwise) {
  if (const std::optional<int64_t> known = AsInteger(condition)) {
    if (const Body& taken = *known != 0 ? then : otherwise) taken();
    return;
  }
  tunesmith::If branch{condition, Collect(then), otherwise ? Collect(otherwise) : Block()};
  kernel_.body.emplace_back(std::move(branch));
}

Expr LoopBuilder::Let(std::string_view name, const Expr& value) {
  if (value.op() == Op::kConstant) return value;
  Expr variable = NewVariable(name, value.type());
  kernel_.body.emplace_back(tunesmith::Let{variable, value});
  return variable;
}

Expr LoopBuilder::Assignable(std::string_view name, const Expr& initial) {
  Expr variable = NewVariable(name, initial.type());
  kernel_.body.emplace_back(tunesmith::Let{variable, initial, true});
  return variable;
}

void LoopBuilder::Assign(const Expr& variable, const Expr& value) {
  kernel_.body.emplace_back(tunesmith::Assign{variable, value});
}

void LoopBuilder::Store(int buffer, const Expr& index, const Expr& value) {
  kernel_.body.emplace_back(Write{buffer, index, Broadcast(value, index.lanes())});
}

void LoopBuilder::Prefetch(int buffer, const Expr& index, Prefetch::Into into) {
  kernel_.body.emplace_back(tunesmith::Prefetch{buffer, index, into});
}

Expr LoopBuilder::NewVariable(std::string_view name, Type type) {
  const int earlier = name_counts_[std::string(name)]++;
  return Variable(earlier == 0 ? std::string(name) : fmt::format("{}.{}", name, earlier), type);
}

void LoopBuilder::Append(Block statements) {
  std::ranges::move(statements, std::back_inserter(kernel_.body));
}

Block LoopBuilder::Collect(const Body& body) {
  Block outer = std::exchange(kernel_.body, {});
  body();
  return std::exchange(kernel_.body, std::move(outer));
}

}  // namespace tunesmith
