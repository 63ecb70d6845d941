#include "compiler/loops/inline.h"

#include <algorithm>
#include <unordered_map>

#include "support/error.h"

namespace tunesmith {
namespace {

class Restater {
 public:
  explicit Restater(const Inlining& inlining) : inlining_(inlining) {
    for (const auto& [size, value] : inlining.sizes) values_[size.get()] = value;
  }

  Block Of(std::span<const Statement> statements) {
    Block block;
    for (const Statement& statement : statements) block.push_back(statement.Visit(*this));
    return block;
  }

  Statement operator()(const For& s) {
    return For{s.variable, Of(s.begin), Of(s.end), Of(s.body), s.unroll};
  }

  Statement operator()(const Parallel& s) {
    if (!inlining_.nested)
      return Parallel{s.variable, Of(s.count), Of(s.body), s.worker, s.workers};
    if (s.worker.defined()) values_[s.worker.get()] = Cast(DType::kI64, 0);
    return For{s.variable, 0, Of(s.count), Of(s.body)};
  }

  Statement operator()(const Launch& s) {
    if (!inlining_.nested)
      return Launch{s.block,    s.thread,       Of(s.blocks), s.threads,
                    s.resident, s.shared_bytes, Of(s.body)};
    values_[s.thread.get()] = inlining_.thread;
    Block body = Of(s.body);
    body.emplace_back(Barrier{});
    return For{s.block, 0, Of(s.blocks), std::move(body)};
  }

  Statement operator()(const Barrier& s) { return s; }
  Statement operator()(const Exchange& s) { return Exchange{s.variable, Of(s.value), s.mask}; }
  Statement operator()(const Mma& s) {
    return Mma{s.variable, Of(s.sums), Of(s.a), Of(s.b), s.a_type, s.b_type};
  }
  Statement operator()(const AwaitWrites& s) { return s; }
  Statement operator()(const Arrive& s) { return Arrive{s.variable, Of(s.counter), s.count}; }
  Statement operator()(const If& s) { return If{Of(s.condition), Of(s.then), Of(s.otherwise)}; }
  Statement operator()(const Let& s) { return Let{s.variable, Of(s.value), s.assignable}; }
  Statement operator()(const Assign& s) { return Assign{s.variable, Of(s.value)}; }

  Statement operator()(const Write& s) {
    return Write{inlining_.buffers[s.buffer].buffer, Moved(s.buffer, Of(s.index)), Of(s.value),
                 s.asynchronous};
  }

  Statement operator()(const LoadMatrices& s) {
    return LoadMatrices{s.variable, inlining_.buffers[s.buffer].buffer,
                        Moved(s.buffer, Of(s.index)), s.transposed};
  }

  Statement operator()(const Prefetch& s) {
    return Prefetch{inlining_.buffers[s.buffer].buffer, Moved(s.buffer, Of(s.index)), s.into};
  }

 private:
  Expr Of(const Expr& e) const {
    return Rewrite(e, [&](const Expr& node) {
      if (const auto value = values_.find(node.get()); value != values_.end()) return value->second;
      if (node.op() != Op::kLoad) return node;
      Exprs args = node.args();
      args.resize(3);
      return Load(inlining_.buffers[SourceOf(node)].buffer, node.dtype(),
                  Moved(SourceOf(node), args[0]), args[1], args[2]);
    });
  }

  Expr Moved(int buffer, const Expr& index) const {
    const Expr& offset = inlining_.buffers[buffer].offset;
    if (IsInteger(offset, 0)) return index;
    return index.op() == Op::kRamp ? Ramp(offset + index.arg(0), index.arg(1), index.lanes())
                                   : offset + index;
  }

  const Inlining& inlining_;
  std::unordered_map<const ExprNode*, Expr> values_;
};

}  // namespace

Block Inlining::Apply(std::span<const Statement> statements) const {
  return Restater(*this).Of(statements);
}

Kernel Repeated(Kernel step, const Axes& steps) {
  if (steps.empty()) return step;
  Inlining inlining{.nested = true, .thread = Variable("member")};
  for (int buffer = 0; buffer < step.buffers.size(); ++buffer) inlining.buffers.push_back({buffer});
  Block body = {For{steps[0].variable, 0, steps[0].extent, inlining.Apply(step.body)}};

  Launch block{Variable("only"), inlining.thread};
  for (const Statement& statement : step.body) {
    const auto* launch = std::get_if<Launch>(&statement);
    if (launch == nullptr) continue;
    Check(block.threads == 0 || block.threads == launch->threads, "a step's launches differ");
    block.threads = launch->threads;
    block.shared_bytes = std::max(block.shared_bytes, launch->shared_bytes);
  }
  if (block.threads > 0) {
    block.body = std::move(body);
    body = {std::move(block)};
  }
  step.body = std::move(body);
  return step;
}

}  // namespace tunesmith
