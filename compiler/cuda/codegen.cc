#include "compiler/cuda/codegen.h"

#include <algorithm>
#include <cstring>

#include "compiler/cuda/nvrtc.h"
#include "compiler/cuda/source.h"
#include "compiler/expr/host_arithmetic.h"
#include "runtime/cuda/image.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using runtime::GpuImage;

constexpr int64_t kMaxBlockThreads = 1024;

class ImageWriter {
 public:
  template <typename T>
  runtime::List<T> Append(const T* items, size_t count) {
    bytes_.resize(RoundUp(std::ssize(bytes_), alignof(std::max_align_t)));
    const runtime::List<T> list{std::ssize(bytes_), static_cast<int64_t>(count)};
    bytes_.append(reinterpret_cast<const char*>(items), count * sizeof(T));
    return list;
  }

  std::string Finish(const GpuImage& image) && {
    std::memcpy(bytes_.data(), &image, sizeof(image));
    return std::move(bytes_);
  }

 private:
  std::string bytes_ = std::string(sizeof(GpuImage), '\0');
};

// Returns how many values are pending at most while it is worked out.
int AppendFormula(const Expr& e, const Exprs& sizes, std::vector<GpuImage::Term>& terms) {
  using enum GpuImage::Term::Kind;
  int pending = 1;
  for (int index = 0; index < e.args().size(); ++index)
    pending = std::max(pending, index + AppendFormula(e.arg(index), sizes, terms));
  if (const std::optional<int64_t> value = AsInteger(e)) {
    terms.push_back({kConstant, *value});
  } else if (e.op() == Op::kVariable) {
    terms.push_back({kSize, std::ranges::find(sizes, e.get(), &Expr::get) - sizes.begin()});
  } else {
    terms.push_back({kArithmetic, static_cast<int64_t>(HostArithmeticFor(e.op()))});
  }
  return pending;
}

std::string WriteImage(const CudaSource& source, const Exprs& sizes, const CompiledCuda& code,
                       const Target& target) {
  ImageWriter writer;
  std::vector<GpuImage::Launch> launches;
  launches.reserve(source.functions.size());
  for (const auto& [blocks, threads, shared_bytes, parameters] : source.functions) {
    std::vector<GpuImage::Term> formula;
    Check(AppendFormula(blocks, sizes, formula) <= GpuImage::Term::kMostPending &&
              threads <= kMaxBlockThreads && shared_bytes <= target.gpu->shared_bytes &&
              parameters.size() <= runtime::kMaxGpuParameters,
          "a launch exceeds the GPU's limits");
    launches.push_back({writer.Append(formula.data(), formula.size()), threads, shared_bytes,
                        writer.Append(parameters.data(), parameters.size())});
  }
  const GpuImage image{.sm = target.gpu->sm,
                       .host_isa = static_cast<int64_t>(target.isa),
                       .launches = writer.Append(launches.data(), launches.size()),
                       .cubin = writer.Append(code.cubin.data(), code.cubin.size()),
                       .ptx = writer.Append(code.ptx.c_str(), code.ptx.size() + 1)};
  return std::move(writer).Finish(image);
}

// The log has a line for each function: "0 bytes stack frame, 8 bytes spill stores, ...".
int64_t SpilledBytes(const std::string& log) {
  const std::vector<std::string> words = Split(log, " ,\n");
  int64_t bytes = 0;
  for (size_t index = 3; index < words.size(); ++index) {
    if (words[index - 1] == "spill" && words[index] == "stores")
      bytes += ParseInteger(words[index - 3]).value_or(0);
  }
  return bytes;
}

}  // namespace

MachineCode GenerateGpuCode(const Kernel& kernel, const Target& target, std::string* listing) {
  Verify(kernel);
  const CudaSource source = EmitCuda(kernel);
  const CompiledCuda code = CompileCuda(source.text, target.gpu->sm);
  if (listing != nullptr) *listing = fmt::format("{}\n/*\n{}*/\n", source.text, code.log);
  return {.bytes = WriteImage(source, kernel.sizes, code, target),
          .scratch_bytes = AsInteger(kernel.scratch_bytes).value_or(0),
          .spilled_bytes = SpilledBytes(code.log)};
}

}  // namespace tunesmith
