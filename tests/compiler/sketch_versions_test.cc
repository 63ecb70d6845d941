// A stored time belongs to a schedule's text, so that text has to go on meaning the same code.
// sketch_versions.txt has the hash of the loops of some schedules of every sketch.

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "compiler/ops/basic.h"
#include "compiler/ops/coded_weights.h"
#include "compiler/sketches/space.h"
#include "compiler/targets.h"
#include "support/files.h"
#include "support/text.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

// Of a program's structure. Variables count by the order in which they appear, not by their names.
class Hasher {
 public:
  explicit Hasher(const Program& program) {
    Add(program.kernel);
    for (const Packing& packing : program.packings)
      Add(packing.operand, packing.bytes, packing.kernel);
  }

  std::string Text() const { return fmt::format("{:016x}", hash_); }

  void operator()(const For& s) { Add(s.variable, s.begin, s.end, s.unroll, s.body); }
  void operator()(const Parallel& s) { Add(s.variable, s.count, s.worker, s.workers, s.body); }
  void operator()(const Launch& s) {
    Add(s.block, s.thread, s.blocks, s.threads, s.resident, s.shared_bytes, s.body);
  }
  void operator()(const Barrier&) {}
  void operator()(const Exchange& s) { Add(s.variable, s.value, s.mask); }
  void operator()(const Mma& s) { Add(s.variable, s.sums, s.a, s.b, s.a_type, s.b_type); }
  void operator()(const LoadMatrices& s) { Add(s.variable, s.buffer, s.index, s.transposed); }
  void operator()(const AwaitWrites& s) { Add(s.pending); }
  void operator()(const Arrive& s) { Add(s.variable, s.counter, s.count); }
  void operator()(const If& s) { Add(s.condition, s.then, s.otherwise); }
  void operator()(const Let& s) { Add(s.variable, s.value, s.assignable); }
  void operator()(const Assign& s) { Add(s.variable, s.value); }
  void operator()(const Write& s) { Add(s.buffer, s.index, s.value, s.asynchronous); }
  void operator()(const Prefetch& s) { Add(s.buffer, s.index, static_cast<int>(s.into)); }

 private:
  template <typename... Parts>
    requires(sizeof...(Parts) > 1)
  void Add(const Parts&... parts) {
    (Add(parts), ...);
  }

  template <typename T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void Add(T number) {
    hash_ = (hash_ ^ static_cast<uint64_t>(number)) * 0x9e3779b97f4a7c15;
    hash_ ^= hash_ >> 29;
  }

  template <typename T>
  void Add(const std::vector<T>& list) {
    Add(list.size());
    for (const T& item : list) Add(item);
  }

  void AddText(std::string_view text) {
    for (const char letter : text) Add(letter);
  }
  void Add(DType dtype) { AddText(ShortName(dtype)); }
  void Add(const Expr& e) {
    if (!e.defined()) return Add(-1);
    Add(e.op(), e.dtype(), e.lanes(), e->value.integer, e.args());
    if (e.op() == Op::kVariable) Add(numbers_.try_emplace(e.get(), numbers_.size()).first->second);
  }
  void Add(const Statement& statement) {
    statement.Visit([&](const auto& kind) { AddText(typeid(kind).name()); });
    statement.Visit(*this);
  }
  void Add(const KernelBuffer& buffer) {
    Add(buffer.dtype, buffer.space, buffer.offset, buffer.alignment);
  }
  void Add(const Kernel& kernel) {
    Add(kernel.buffers, kernel.sizes, kernel.scratch_bytes, kernel.body);
  }

  uint64_t hash_ = 0;
  std::map<const ExprNode*, size_t> numbers_;
};

Workload WorkloadOf(const std::function<ValueRef(TestGraph&)>& build) {
  TestGraph graph;
  return graph.Finish({build(graph)}).tasks.back().workload;
}

Workload Convolution(const Dims& weights, int64_t stride, int64_t groups = 1) {
  return WorkloadOf([&](TestGraph& graph) {
    const ValueRef x = graph.Input({1, 15, 17, weights[1] * groups});
    const ValueRef y =
        graph.Apply("Conv",
                    {ops::MoveAxis(graph.builder(), x, 3, 1), graph.Weights(weights),
                     graph.Weights({weights[0]})},
                    {{"pads", Dims(4, 1)}, {"strides", Dims(2, stride)}, {"group", groups}});
    return ops::MoveAxis(graph.builder(), graph.Apply("Relu", {y}), 1, 3);
  });
}

Workload ByteConvolution(const Dims& weights, int64_t groups) {
  return WorkloadOf([&](TestGraph& graph) {
    const ValueRef x = graph.Input({1, 15, 17, weights[1] * groups}, DType::kU8);
    const ValueRef y =
        graph.Apply("ConvInteger",
                    {ops::MoveAxis(graph.builder(), x, 3, 1),
                     graph.Weights(weights, DType::kI8, -128, 127), ops::Number(DType::kU8, 3)},
                    {{"pads", Dims(4, 1)}, {"group", groups}});
    return ops::MoveAxis(graph.builder(), y, 1, 3);
  });
}

Workload CodedLayer(bool in_bytes) {
  return WorkloadOf([&](TestGraph& graph) {
    const ops::CodedWeights weights{graph.Weights({70, 3, 16}, DType::kU8), 4, 96,
                                    graph.Weights({70, 3}), graph.Weights({70, 3}, DType::kU8)};
    return ops::MultiplyCoded(graph.builder(), graph.Input({9, 96}), weights, in_bytes);
  });
}

std::map<std::string, Workload> Workloads() {
  return {{"dense", DenseModel(37, 2304, 107).tasks[0].workload},
          {"row", DenseModel(1, 4100, 520).tasks[0].workload},
          {"batched", WorkloadOf([](TestGraph& graph) {
             return graph.Apply("MatMul", {graph.Input({3, 20, 70}, DType::kF16),
                                           graph.Input({3, 70, 24}, DType::kF16)});
           })},
          {"keys", WorkloadOf([](TestGraph& graph) {
             return graph.Apply("Gemm", {graph.Input({3, 40}), graph.Input({70, 40})},
                                {{"transB", int64_t{1}}});
           })},
          {"convolution", Convolution({43, 70, 3, 3}, 1)},
          {"strided", Convolution({32, 3, 5, 5}, 2)},
          {"grouped", Convolution({48, 4, 3, 3}, 2, 12)},
          {"attention", WorkloadOf([](TestGraph& graph) {
             const auto input = [&] { return graph.Input({2, 3, 37, 16}); };
             return graph.Apply("Attention", {input(), input(), input()});
           })},
          {"recurrence", WorkloadOf([](TestGraph& graph) {
             return graph.Apply("LSTM", {graph.Input({9, 1, 5}), graph.Weights({1, 80, 5}),
                                         graph.Weights({1, 80, 20})});
           })},
          {"depthwise", Convolution({44, 1, 3, 3}, 1, 44)},
          {"bytes", ByteConvolution({43, 24, 3, 3}, 1)},
          {"depthwise bytes", ByteConvolution({44, 1, 3, 3}, 44)},
          {"codes", CodedLayer(false)},
          {"codes by bytes", CodedLayer(true)},
          {"softmax", WorkloadOf([](TestGraph& graph) {
             return graph.Apply("Softmax", {graph.Input({9, 1500})}, {{"axis", int64_t{-1}}});
           })}};
}

ScheduleSpace SpaceOf(const Workload& workload, const std::string& target_name) {
  Target target = ResolveTarget(target_name);
  if (!target.gpu) target.threads = 2;
  return {workload, target};
}

// The fallback and one drawn schedule of each sketch.
std::set<std::string> SchedulesToHold(const ScheduleSpace& space) {
  std::map<std::string, Schedule> drawn;
  Random random;
  for (int draw = 0; draw < 40; ++draw) {
    const Schedule schedule = space.Sample(random);
    drawn.try_emplace(schedule.sketch, schedule);
  }
  std::set<std::string> texts = {ToString(space.fallback())};
  for (const auto& [sketch, schedule] : drawn) texts.insert(ToString(schedule));
  return texts;
}

// A line is: workload|target|schedule|hash
TEST(SketchVersionsTest, AScheduleMeansTheCodeThatItAlwaysHas) {
  const std::map<std::string, Workload> workloads = Workloads();
  const Path kept = Path(TUNESMITH_SOURCE_FOLDER) / "tests/compiler/sketch_versions.txt";
  const MappedFile file(kept);
  std::set<std::string> held;
  for (const std::string& line : Split(file.bytes(), "\n")) {
    const std::vector<std::string> fields = Split(line, "|");
    if (fields.size() != 4) continue;
    const ScheduleSpace space = SpaceOf(workloads.at(fields[0]), fields[1]);
    const Schedule schedule = ParseSchedule(fields[2]).value();
    if (!space.Contains(schedule)) continue;
    EXPECT_EQ(Hasher(space.Lower(schedule)).Text(), fields[3])
        << line << "\nThe code has changed: raise the version of " << schedule.sketch;
    held.insert(schedule.sketch);
  }

  std::string lines;
  std::set<std::string> sketches;
  for (const auto& [name, workload] : workloads) {
    for (const char* target : {"cpu:znver3", "cpu:x86-64-v4", "cpu:aarch64", "cuda:sm_90"}) {
      const ScheduleSpace space = SpaceOf(workload, target);
      for (const std::string& text : SchedulesToHold(space)) {
        const Schedule schedule = ParseSchedule(text).value();
        lines +=
            fmt::format("{}|{}|{}|{}\n", name, target, text, Hasher(space.Lower(schedule)).Text());
        sketches.insert(schedule.sketch);
      }
    }
  }
  const Path fresh = Path(TUNESMITH_BUILD_FOLDER) / kept.filename();
  WriteFile(fresh, lines);
  EXPECT_EQ(held, sketches) << "A sketch or a version is new: copy " << fresh << " to " << kept;
}

}  // namespace
}  // namespace tunesmith
