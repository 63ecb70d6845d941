#include "compiler/from_key.h"

#include <gmock/gmock.h>

#include <regex>
#include <set>

#include "compiler/expr/size.h"
#include "compiler/ops/primitive.h"
#include "compiler/with_numerics.h"
#include "compiler/workload/evaluate.h"
#include "support/accuracy.h"
#include "support/key.h"
#include "support/text.h"
#include "tests/harness/any_key.h"
#include "tests/harness/draw_narrow.h"
#include "tests/harness/draw_open.h"
#include "tests/harness/draw_wholes.h"
#include "tests/harness/execute.h"
#include "tests/harness/property.h"
#include "tests/harness/round_trip.h"

namespace tunesmith {
namespace {

using testing::HasSubstr;

void CheckRoundTrip(const Workload& workload) {
  const std::optional<std::string> difference = DifferenceFromItsKey(workload);
  Check(!difference, difference.value_or(""));
}

Passes DrawPasses() { return DrawFlag() ? Passes::kForCpus : Passes::kForGpus; }

TEST(FromKeyTest, AKeyGivesTheLoopsOfItsModel) {
  for (const DrawOperator draw :
       {DrawMatMul, DrawSmallBatch, DrawConv, DrawStridedOrGroupedConv, DrawIntegerMatMul,
        DrawConvTranspose, DrawDepthwise, DrawPool, DrawNormalization, DrawOther, DrawByteMatMul,
        DrawByteConv, DrawByteDepthwise, DrawBytePool, DrawCodedMatMul, DrawNarrowWeightConv,
        DrawBfloat16Product}) {
    CheckProperty(40, [&] {
      const Model model = WithNumerics(DrawModel(draw, DrawPasses()), {DrawFlag(), DrawFlag()});
      for (const Task* task : TasksToTune(model)) CheckRoundTrip(task->workload);
    });
  }
}

TEST(FromKeyTest, SoDoesThatOfAChainOrARecurrence) {
  for (const DrawWhole draw : {DrawImageChain, DrawRowChain, DrawAttention, DrawRecurrence})
    CheckProperty(40, [&] { CheckRoundTrip(draw()); });
}

TEST(FromKeyTest, ASampleComputesWhatItsOpenWorkloadDoes) {
  int compared = 0;
  for (const DrawOperator draw : {DrawOpenDense, DrawOpenAttention, DrawOpenQueriesAndKeys,
                                  DrawOpenProduct, DrawOpenConvolution, DrawOpenWindow}) {
    CheckProperty(8, [&] {
      TestGraph graph;
      for (const Task& task : graph.Finish({draw(graph)}, DrawPasses()).tasks) {
        for (const Task& sample : task.samples) CheckRoundTrip(sample.workload);
        if (task.samples.empty()) continue;
        const Workload open = WithSizes(task.workload, ToShape(task.workload.samples[0]));
        const std::vector<Tensor> inputs = RandomInputs(open, 1);
        const auto mismatch =
            Compare(Evaluate(task.samples[0].workload, inputs), Evaluate(open, inputs)).mismatch;
        Check(!mismatch, mismatch.value_or("") + "\n" + ToString(open));
        ++compared;
      }
    });
  }
  EXPECT_GE(compared, 48);
}

std::vector<std::string> KnownKeys() {
  return Split(MappedFile(Path(TUNESMITH_SOURCE_FOLDER) / "tests/compiler/keys.txt").bytes(), "\n");
}

TEST(FromKeyTest, EveryOperationIsAmongTheKnownKeysAndEachOfThoseHasItsWorkload) {
  std::set<std::string> names;
  for (const std::string& key : KnownKeys()) {
    EXPECT_EQ(WorkloadOfKey(key).key, key);
    const WorkloadKey parsed = ParseWorkloadKey(key).value();
    for (const Operation& operation : parsed.operations) names.insert(operation.name);
  }
  for (const auto& [name, primitive] : AllPrimitives())
    EXPECT_TRUE(names.contains(std::string(name)))
        << "tests/compiler/keys.txt needs a key with " << name;
}

TEST(FromKeyTest, TheLayersOfALargeDecoderAreWithinTheLimits) {
  const Workload head =
      WorkloadOfKey("matmul(f32[1,512,3072], const f32[3072,256000]) -> f32[1,512,256000]");
  EXPECT_EQ(FlopsOf(head), 2.0 * 512 * 3072 * 256000);
  EXPECT_EQ(head.operands[2].role, Operand::Role::kConstant);
  EXPECT_NO_THROW(
      WorkloadOfKey("matmul(f32[1,32,4096,128], f32[1,32,4096,128]; transpose_b "
                    "gives=1,32,4096,4096 layout=0,16777216,4096,1) "
                    "softmax(%0; axes=3 gives=1,32,4096,4096 layout=0,16777216,4096,1) matmul(%1, "
                    "f32[1,32,4096,128]) -> f32[1,32,4096,128]"));
}

std::string Repeated(std::string_view text, int count) {
  return Join(std::vector(count, std::string(text)), "");
}

TEST(FromKeyTest, ARefusalNamesItsCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "not the text of a key"},
      {"matmul [16,64] [64,48] +tanh", "--json"},
      {Repeated("(", 1 << 20), "the limit is 65536"},
      {"relu(f32[2])" + Repeated(" relu(%0)", 300) + " -> f32[2]",
       "301 operations, and the limit is 256"},
      {"concat(f32[1]" + Repeated(", f32[1]", 300) + "; axis=0) -> f32[301]",
       "301 inputs, and the limit is 256"},
      {"relu(f32[65536,65536]) -> f32[65536,65536]", "32 GiB, and the limit is 8"},
      {"relu(f32[2]:strides[1099511627776]) -> f32[2]", "GiB, and the limit is 8"},
      {"relu(f32[9,9]:strides[9223372036854775807,1]) -> f32[9,9]", "limit of 2^40"},
      {"relu(f32[4294967296,4294967296]) -> f32[1]", "limit of 2^40"},
      {"matmul(f32[16384,16384], f32[16384,16384]) -> f32[16384,16384]",
       "iterations, and the limit is 1e+12"},
      {Repeated("relu(f32[2]; gives=2 layout=1) ", 50) + "relu(%0) -> f32[2]",
       "51 links, and the limit is 48"},
      {"relu(f32[n0]) -> f32[n0]", "only a run can tell"},
      {"relu(f32[2])", "needs one result"},
      {"wobble(f32[2]) -> f32[2]", "operation 0, wobble: this release has no such operation"},
      {"relu(f32[2]) -> f32[3]", "its operations give [2], where it has [3]"},
      {"relu(f32[2]) -> f64[2]", "The nearest key is\n  relu(f32[2]) -> f32[2]"},
      {"relu(f32[2]; alpha=1) -> f32[2]", "no model gives it"},
      {"relu(f32[2]) -> f32[2] tf32", "no model gives it"},
      {"elu(f32[2]) -> f32[2]", "attribute alpha"},
      {"add(f32[2], i32[2]) -> f32[2]", "mixes element types"},
      {"exp(i32[2]) -> i32[2]", "does not take int32"},
      {"matmul(f32[2,3], f32[4,5]) -> f32[2,5]", "cannot multiply [2, 3] by [4, 5]"},
      {"matmul(f32[2,3], f32[3,5]) floor(%0) -> f32[2,5]", "no model fuses"},
      {"reduce_sum(f32[0,4]; axes=1) -> f32[0,1]", "its result is empty"},
      {"relu(f32[4,4]) -> f32[4,4]:strides[2,1]", "overlap"},
      {"relu(f32[4]:strides[-1]) -> f32[4]", "do not fit"},
      {"relu(const f32[4]:strides[2]) -> f32[4]", "not row-major"},
      {"slice(f32[4]; starts=2 steps=-1) -> f32[4]", "out of bounds"},
      {"gather(f32[4], i8[2]; axis=0) -> f32[2]", "must be int64"},
      {"gather(f32[0], i64[2]; axis=0) -> f32[2]", "empty tensor"},
      {"neg(i64[2]; gives=2 layout=1) gather(f32[4], %0; axis=0) -> f32[2]",
       "no model has a link that gives i64[2]"},
      {"relu(f32[2]; gives=2 layout=1) abs(f32[2]) -> f32[2]", "nothing reads"},
      {"recur(f32[2]; steps=2 states=1) -> f32[2]", "starts with its states"},
  };
  for (const auto& [key, cause] : cases) {
    EXPECT_THAT([&] { WorkloadOfKey(key); }, testing::ThrowsMessage<UserError>(HasSubstr(cause)))
        << key.substr(0, 100);
  }
}

// Changes one word or number of a key, or all that are the same, or takes in part of another.
std::string Mutated(std::string key, const std::string& other) {
  const auto draw_match = [](const std::string& text, const std::regex& pattern) {
    std::vector<std::smatch> matches(std::sregex_iterator(text.begin(), text.end(), pattern), {});
    if (matches.empty()) return std::pair<size_t, std::string>();
    const std::smatch& match = matches[Draw(0, std::ssize(matches) - 1)];
    return std::pair<size_t, std::string>(match.position(), match.str());
  };
  static const std::regex kParts[] = {
      std::regex(R"(\b\d+\b)"),
      std::regex(R"(\b(bool|b?[fiu]\d+)\b)"),
      std::regex(R"(\w+(?=\())"),
      std::regex(R"((const )?\w+\[[\d,]*\](:\w+(\[[\d,]*\])?)?|%\d+)"),
      std::regex(R"( \w+=[^ )]*)"),
      std::regex(R"(\[[\d,]*\])"),
      std::regex(R"( ?\w+\([^)]*\))")};
  const int64_t kind = std::max<int64_t>(0, Draw(-3, std::ssize(kParts) - 1));
  const auto [position, part] = draw_match(key, kParts[kind]);
  std::string replacement = Draw(0, 9) == 0 ? "" : draw_match(other, kParts[kind]).second;
  if (kind == 0)
    replacement = DrawFrom<std::string>({"0", "1", "2", "3", "7", "16", "33", "-1", "4096",
                                         "2147483647", "1099511627776", "9223372036854775807"});
  if (kind > 1 || part.empty() || Draw(0, 2) == 0)
    return key.replace(position, part.size(), replacement);
  return std::regex_replace(key, std::regex("\\b" + part + "\\b"), replacement);
}

bool IsSmall(const Workload& workload) {
  double points = 0;
  for (const Stage& stage : workload.stages)
    points += PointsIn(workload.steps + stage.spatial + stage.reduced);
  for (const Operand& operand : workload.operands)
    points += static_cast<double>(*AsInteger(SpanOf(operand)));
  return points < 1e5;
}

TEST(FromKeyTest, ADamagedKeyIsRefusedOrRunsWithinItsBuffers) {
  const std::vector<std::string> keys = KnownKeys();
  const Target host = HostWithLanes(8, 1);
  int accepted = 0;
  CheckProperty(1500, [&] {
    const std::string original = DrawFrom(keys);
    std::string key = original;
    do {
      key = Mutated(key, DrawFrom(keys));
    } while (Draw(0, 2) == 0);
    if (key == original) return;
    try {
      const std::optional<Workload> workload = TakeAsKey(key);
      if (!workload || ++accepted % 4 != 0 || !IsSmall(*workload)) return;
      const ScheduleSpace space(*workload, host);
      Execute(*workload, space.Lower(space.fallback()), host, RandomInputs(*workload, 1));
    } catch (const std::exception& error) {
      Bug(key + ": " + error.what());
    }
  });
  EXPECT_GE(accepted, 100);
}

}  // namespace
}  // namespace tunesmith
