#include "compiler/cuda/source.h"

#include <algorithm>
#include <set>

#include "compiler/cuda/expr_writer.h"
#include "compiler/expr/size.h"
#include "runtime/cuda/image.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using Space = KernelBuffer::Space;

void CollectWritten(const Block& block, std::set<int>& written) {
  for (const Statement& statement : block) {
    if (const auto* write = std::get_if<Write>(&statement)) written.insert(write->buffer);
    if (const auto* loop = std::get_if<For>(&statement)) CollectWritten(loop->body, written);
    if (const auto* branch = std::get_if<If>(&statement)) {
      CollectWritten(branch->then, written);
      CollectWritten(branch->otherwise, written);
    }
  }
}

std::set<int> WrittenIn(const Block& block) {
  std::set<int> written;
  CollectWritten(block, written);
  return written;
}

// Translates one launch into one function.
class FunctionWriter {
 public:
  FunctionWriter(const Kernel& kernel, const Launch& launch)
      : kernel_(kernel),
        launch_(launch),
        written_(WrittenIn(launch.body)),
        exprs_(kernel.buffers, written_) {}

  void AddTo(CudaSource& source, const Expr& taken) && {
    for (size_t index = 0; index < kernel_.sizes.size(); ++index)
      exprs_.DeclareSize(kernel_.sizes[index], fmt::format("size{}", index));
    for (size_t index = 0; index < kernel_.buffers.size(); ++index) {
      const KernelBuffer& buffer = kernel_.buffers[index];
      if (buffer.space != Space::kArgument) offsets_[index] = exprs_.Standalone(buffer.offset);
    }
    const std::string prologue = exprs_.TakeLines();
    const int64_t blocks = std::min<int64_t>(RangeOf(launch_.blocks).max, INT32_MAX);
    exprs_.DeclareIndex(launch_.block, "blockIdx.x", {0, blocks - 1});
    exprs_.DeclareIndex(launch_.thread, "threadIdx.x", {0, launch_.threads - 1});
    WriteBlock(launch_.body);

    CudaSource::Function function{Select(taken, launch_.blocks, 0), launch_.threads,
                                  launch_.shared_bytes};
    const std::string parameters = Parameters(function.parameters);
    source.text += fmt::format(
        "\nextern \"C\" __global__ void __launch_bounds__({}, {}) launch_{}({}) {{\n{}{}{}}}\n",
        launch_.threads, launch_.resident, source.functions.size(), parameters, prologue,
        Pointers(), exprs_.TakeLines());
    source.functions.push_back(std::move(function));
  }

  void operator()(const For& s) {
    const std::string header = exprs_.LoopHeader(s.variable, s.begin, s.end);
    exprs_.Line(fmt::format("#pragma unroll {}", s.unroll));
    exprs_.Nested(header, [&] { WriteBlock(s.body); });
  }

  void operator()(const If& s) {
    exprs_.Nested(fmt::format("if ({})", exprs_.Standalone(s.condition)),
                  [&] { WriteBlock(s.then); });
    if (!s.otherwise.empty()) exprs_.Nested("else", [&] { WriteBlock(s.otherwise); });
  }

  void operator()(const Barrier&) { exprs_.Line("__syncthreads();"); }
  void operator()(const AwaitWrites& s) {
    exprs_.Line(fmt::format("await_writes<{}>();", s.pending));
  }
  void operator()(const Exchange& s) { exprs_.DeclareExchange(s.variable, s.value, s.mask); }

  void operator()(const Mma& s) {
    const std::string operands = Join(exprs_.Standalone(Exprs{s.sums, s.a, s.b}), ", ");
    exprs_.DeclareResult(s.variable, fmt::format("mma_{}_{}({})", PtxFactorName(s.a_type),
                                                 PtxFactorName(s.b_type), operands));
  }

  void operator()(const LoadMatrices& s) {
    exprs_.DeclareResult(s.variable,
                         fmt::format("load_matrices<{}, {}>({})", s.variable.lanes(), s.transposed,
                                     exprs_.AddressOf(s.buffer, s.index)));
  }

  void operator()(const Arrive& s) {
    arrives_ = true;
    exprs_.DeclareResult(s.variable, fmt::format("arrive(arrivals + {}, {})",
                                                 exprs_.Standalone(s.counter), s.count));
  }

  void operator()(const Let& s) { exprs_.Declare(s.variable, s.value, s.assignable); }
  void operator()(const Assign& s) { exprs_.Assign(s.variable, s.value); }
  void operator()(const Write& s) {
    if (!s.asynchronous || !exprs_.TryCopy(s.buffer, s.index, s.value))
      exprs_.Store(s.buffer, s.index, s.value);
  }
  void operator()(const Prefetch&) {}
  void operator()(const Parallel&) { Bug("a parallel region on a GPU"); }
  void operator()(const Launch&) { Bug("a launch is nested"); }

 private:
  void WriteBlock(const Block& block) {
    for (const Statement& statement : block) statement.Visit(*this);
  }

  std::string PointerType(int buffer) const {
    return fmt::format("{}{}*", written_.contains(buffer) ? "" : "const ",
                       StoredTypeName(kernel_.buffers[buffer].dtype));
  }

  // What is only read is declared so, which lets the loads take the read-only path.
  std::string Declaration(int buffer) const {
    return fmt::format("{}{} {}", PointerType(buffer),
                       written_.contains(buffer) ? "" : " __restrict__", BufferName(buffer));
  }

  // Only the arguments that the launch uses, as a function's parameters are limited to 4 KiB.
  std::string Parameters(std::vector<int64_t>& positions) const {
    std::vector<std::string> list;
    for (const int buffer : exprs_.used_buffers()) {
      if (kernel_.buffers[buffer].space != Space::kArgument) continue;
      list.push_back(Declaration(buffer));
      positions.push_back(buffer);
    }
    int64_t next = std::ranges::count(kernel_.buffers, Space::kArgument, &KernelBuffer::space);
    list.emplace_back("char* scratch");
    positions.push_back(next++);
    for (size_t index = 0; index < kernel_.sizes.size(); ++index) {
      list.push_back(fmt::format("long long size{}", index));
      positions.push_back(next++);
    }
    if (arrives_) {
      list.emplace_back("unsigned* arrivals");
      positions.push_back(runtime::GpuImage::Launch::kArrivals);
    }
    return Join(list, ", ");
  }

  std::string Pointers() const {
    std::string lines;
    for (const int buffer : exprs_.used_buffers()) {
      const Space space = kernel_.buffers[buffer].space;
      if (space == Space::kArgument) continue;
      lines +=
          fmt::format("  {} = ({})({} + {});\n", Declaration(buffer), PointerType(buffer),
                      space == Space::kShared ? "(char*)shared" : "scratch", offsets_.at(buffer));
    }
    return lines;
  }

  const Kernel& kernel_;
  const Launch& launch_;
  std::set<int> written_;
  ExprWriter exprs_;
  std::map<size_t, std::string> offsets_;
  bool arrives_ = false;
};

// The host decides the branches between launches: one that is not taken has no blocks.
void AddLaunches(const Kernel& kernel, const Block& block, const Expr& taken, CudaSource& source) {
  for (const Statement& statement : block) {
    if (const auto* branch = std::get_if<If>(&statement)) {
      AddLaunches(kernel, branch->then, And(taken, branch->condition), source);
      AddLaunches(kernel, branch->otherwise, And(taken, Not(branch->condition)), source);
      continue;
    }
    const auto* launch = std::get_if<Launch>(&statement);
    Check(launch != nullptr, "a GPU kernel has a statement outside its launches");
    FunctionWriter(kernel, *launch).AddTo(source, taken);
  }
}

}  // namespace

CudaSource EmitCuda(const Kernel& kernel) {
  CudaSource source{std::string(CudaPrelude())};
  AddLaunches(kernel, kernel.body, Bool(true), source);
  return source;
}

}  // namespace tunesmith
