#include "compiler/backend.h"

#include "compiler/cpu/codegen.h"
#include "compiler/cuda/codegen.h"
#include "compiler/cuda/nvrtc.h"
#include "compiler/tiles/costs.h"

namespace tunesmith {
namespace {

constexpr FitSketch* kCpuSketches[] = {FitContraction, FitCoded, FitWinograd, FitPaired,
                                       FitSparseRow,   FitDots,  FitWindow,   FitStages};
constexpr FitSketch* kGpuSketches[] = {FitGpuGemm,  FitGpuMma,       FitGpuGemv,
                                       FitGpuCoded, FitGpuAttention, FitGpuWindow,
                                       FitGpuRows,  FitGpuSteps,     FitGpuStages};
constexpr ComposeSketches* kCpuCompositions[] = {ComposeInTurn, ComposeStrips, ComposeSteps};
constexpr ComposeSketches* kGpuCompositions[] = {ComposeInTurn};
constexpr int kCoresOfAGpuHost = 32;

constexpr Backend kCpu{
    .sketches = kCpuSketches,
    .compositions = kCpuCompositions,
    .handover_cycles = HandoverCycles,
    .plain_schedule = [] { return Schedule{"stages", 0, {{"vectors", 4}, {"tasks", 4}}}; },
    .generate = GenerateCode,
    .listing_extension = ".ll",
    .expect_tools = [](const Target&) {},
    .host_threads = [](const Target& target) { return target.threads; }};

constexpr Backend kGpu{
    .sketches = kGpuSketches,
    .compositions = kGpuCompositions,
    .handover_cycles = [](const Target&, const Operand&) { return 0.0; },
    .plain_schedule = [] { return Schedule{"gpu_stages", 0, {{"threads", 128}}}; },
    .generate = GenerateGpuCode,
    .listing_extension = ".cu",
    .expect_tools = [](const Target& target) { ExpectNvrtcFor(target.gpu->sm); },
    .host_threads = [](const Target&) { return kCoresOfAGpuHost; }};

}  // namespace

const Backend& BackendOf(const Target& target) { return target.gpu ? kGpu : kCpu; }

}  // namespace tunesmith
