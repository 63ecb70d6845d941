#include "compiler/loops/kernel.h"

namespace tunesmith {
namespace {

class Printer {
 public:
  void Print(const Block& block) {
    ++depth_;
    for (const Statement& statement : block) statement.Visit(*this);
    --depth_;
  }

  void operator()(const For& s) {
    Line(s.unroll == 1 ? "for {} in {} .. {}:" : "for {} in {} .. {}, {} at a time:", s.variable,
         s.begin, s.end, Expr(s.unroll));
    Print(s.body);
  }
  void operator()(const Parallel& s) {
    Line("parallel {} in 0 .. {}:", s.variable, s.count);
    if (s.worker.defined()) Line("  on {} of {}", s.worker, Expr(s.workers));
    Print(s.body);
  }
  void operator()(const Launch& s) {
    Line("launch {} in 0 .. {}, {} in 0 .. {}, {} resident, {} shared bytes:", s.block, s.blocks,
         s.thread, Expr(s.threads), Expr(s.resident), Expr(s.shared_bytes));
    Print(s.body);
  }
  void operator()(const Barrier&) { Line("barrier"); }
  void operator()(const Exchange& s) {
    Line("let {} = {} of thread ^ {}", s.variable, s.value, Expr(s.mask));
  }
  void operator()(const Mma& s) {
    Line("let {} = {} + {} of {} @ {} of {}", s.variable, s.sums, s.a, Type{s.a_type}, s.b,
         Type{s.b_type});
  }
  void operator()(const LoadMatrices& s) {
    Line(s.transposed ? "let {}: {} = transposed matrices at ${}[{}]"
                      : "let {}: {} = matrices at ${}[{}]",
         s.variable, s.variable.type(), Expr(s.buffer), s.index);
  }
  void operator()(const AwaitWrites& s) { Line("await all writes but {} groups", Expr(s.pending)); }
  void operator()(const Arrive& s) {
    Line("let {} = last of {} at counter {}", s.variable, Expr(s.count), s.counter);
  }
  void operator()(const If& s) {
    Line("if {}:", s.condition);
    Print(s.then);
    if (!s.otherwise.empty()) Line("else:");
    Print(s.otherwise);
  }
  void operator()(const Let& s) {
    Line(s.assignable ? "var {}: {} = {}" : "let {}: {} = {}", s.variable, s.value.type(), s.value);
  }
  void operator()(const Assign& s) { Line("{} = {}", s.variable, s.value); }
  void operator()(const Write& s) {
    Line(s.asynchronous ? "async ${}[{}] = {}" : "${}[{}] = {}", Expr(s.buffer), s.index, s.value);
  }
  void operator()(const Prefetch& s) {
    Line("prefetch ${}[{}] into L{}", Expr(s.buffer), s.index,
         Expr(s.into == Prefetch::Into::kNearestCache ? 1 : 2));
  }

  template <typename... Parts>
  void Line(std::string_view format, const Parts&... parts) {
    text_.append(2 * depth_, ' ');
    text_ += fmt::format(fmt::runtime(format), ToString(parts)...) + '\n';
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string ToString(const Kernel& kernel) {
  Printer printer;
  for (size_t index = 0; index < kernel.buffers.size(); ++index) {
    const KernelBuffer& buffer = kernel.buffers[index];
    if (buffer.space != KernelBuffer::Space::kArgument) {
      printer.Line(buffer.space == KernelBuffer::Space::kShared ? "${}: {} at shared + {}"
                                                                : "${}: {} at scratch + {}",
                   Expr(index), Type{buffer.dtype}, buffer.offset);
    } else {
      printer.Line("${}: {} argument", Expr(index), Type{buffer.dtype});
    }
  }
  printer.Line("kernel with sizes {} and {} bytes of scratch:", kernel.sizes, kernel.scratch_bytes);
  printer.Print(kernel.body);
  return printer.text();
}

}  // namespace tunesmith
