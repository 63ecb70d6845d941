#include "compiler/keys/limits.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/keys/rebuild.h"

namespace tunesmith {
namespace {

constexpr size_t kMostText = 64 << 10;
constexpr size_t kMostOperations = 256;
constexpr size_t kMostLinks = 48;  // A recurrence with both directions has the most.
constexpr size_t kMostInputs = 256;
// Enough for a decoder's last layer in float32, and for its attention over a long prompt.
constexpr double kMostGibibytes = 8;
constexpr double kMostPoints = 1e12;

void ExpectAtMost(size_t count, size_t limit, std::string_view things) {
  if (count > limit) Refuse("it has {} {}, and the limit is {}", count, things, limit);
}

// What it spans, or what a dense copy of it would if that is more.
double BytesIn(const Operand& operand) {
  const auto span = static_cast<double>(AsInteger(SpanOf(operand)).value());
  return std::max(span, PointsIn(AxesOver(operand.shape, ""))) * SizeOf(operand.dtype);
}

}  // namespace

void ExpectShortText(std::string_view text) { ExpectAtMost(text.size(), kMostText, "characters"); }

void ExpectFewBytes(double bytes) {
  if (const double gibibytes = bytes / (1 << 30); gibibytes > kMostGibibytes)
    Refuse("its tensors take {:.3g} GiB, and the limit is {} GiB", gibibytes, kMostGibibytes);
}

void ExpectWithinLimits(const WorkloadKey& key) {
  ExpectAtMost(key.operations.size(), kMostOperations, "operations");
  ExpectAtMost(key.inputs.size(), kMostInputs, "inputs");
  ExpectAtMost(1 + std::ranges::count_if(key.operations, EndsLink), kMostLinks, "links");
}

void ExpectWithinLimits(const Workload& workload) {
  double bytes = 0;
  for (const Operand& operand : workload.operands) bytes += BytesIn(operand);
  ExpectFewBytes(bytes);
  double points = 0;
  for (const Stage& stage : workload.stages)
    points += PointsIn(workload.steps + stage.spatial + stage.reduced);
  if (points > kMostPoints)
    Refuse("its loops have {:.3g} iterations, and the limit is {:g}", points, kMostPoints);
}

}  // namespace tunesmith
