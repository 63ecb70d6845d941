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
    Line("for {} in {} .. {}:", s.variable, s.begin, s.end);
    Print(s.body);
  }
  void operator()(const Parallel& s) {
    Line("parallel {} in 0 .. {}:", s.variable, s.count);
    if (s.worker.defined()) Line("  on {} of {}", s.worker, Expr(s.workers));
    Print(s.body);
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
  void operator()(const Write& s) { Line("${}[{}] = {}", Expr(s.buffer), s.index, s.value); }
  void operator()(const Prefetch& s) { Line("prefetch ${}[{}]", Expr(s.buffer), s.index); }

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
    if (buffer.scratch_offset.defined()) {
      printer.Line("${}: {} at scratch + {}", Expr(index), Type{buffer.dtype},
                   buffer.scratch_offset);
    } else {
      printer.Line("${}: {} argument", Expr(index), Type{buffer.dtype});
    }
  }
  printer.Line("kernel with sizes {} and {} bytes of scratch:", kernel.sizes, kernel.scratch_bytes);
  printer.Print(kernel.body);
  return printer.text();
}

}  // namespace tunesmith
