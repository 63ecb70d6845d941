#include "compiler/open_sizes.h"

#include <algorithm>
#include <functional>
#include <set>

#include "compiler/expr/size.h"
#include "support/abridge.h"
#include "support/text.h"

namespace tunesmith {
namespace {

bool IsFree(const OpenSize& open) { return open.size.op() == Op::kVariable; }

// Gives the text for some open sizes: the least and the most, and those between if it can.
using Spell = std::function<std::string(const Expr& dim, bool takes_lists)>;

std::string FlagsFor(const std::vector<Port>& inputs, const OpenSizes& open, const Spell& spell) {
  std::vector<std::string> flags;
  std::set<std::string> named;
  for (const OpenSize& size : open) {
    if (IsFree(size) && !size.name.empty() && named.insert(size.name).second)
      flags.push_back("--dim " + ShellWord(size.name + "=" + spell(size.size, true)));
  }
  for (const auto& [name, value] : inputs) {
    std::vector<std::string> dims;
    bool has_unnamed = false;
    for (const Expr& dim : value->shape) {
      const OpenSize* size = FindOpenSize(dim, open);
      has_unnamed |= size != nullptr && size->name.empty();
      dims.push_back(size != nullptr ? spell(dim, false) : ToString(dim));
    }
    if (has_unnamed) flags.push_back("--shape " + ShellWord(name + "=" + Join(dims, "x")));
  }
  return JoinSome(flags, " ");
}

}  // namespace

std::vector<Bindings> SamplesOf(const OpenSizes& open) {
  std::vector<Bindings> samples(open.empty() ? 0 : open[0].samples.size());
  for (const OpenSize& size : open) {
    for (size_t index = 0; IsFree(size) && index < samples.size(); ++index)
      samples[index].emplace_back(size.size, size.samples[index]);
  }
  return samples;
}

Dims UsualDims(const Shape& shape, const OpenSizes& open) {
  Bindings usual;
  for (const OpenSize& size : open) {
    if (IsFree(size)) usual.emplace_back(size.size, size.usual);
  }
  return AsDims(Substitute(shape, usual)).value();
}

std::vector<Dims> SampleDims(const Shape& shape, const OpenSizes& open) {
  std::vector<Dims> shapes;
  for (const Bindings& sample : SamplesOf(open))
    shapes.push_back(AsDims(Substitute(shape, sample)).value());
  return shapes;
}

const OpenSize* FindOpenSize(const Expr& dim, const OpenSizes& open) {
  const auto found =
      std::ranges::find_if(open, [&](const OpenSize& size) { return SameSize(size.size, dim); });
  return found == open.end() ? nullptr : &*found;
}

std::string FlagsThatFix(const std::vector<Port>& inputs, const OpenSizes& open) {
  return FlagsFor(inputs, open,
                  [&](const Expr& dim, bool) { return std::to_string(UsualDims({dim}, open)[0]); });
}

std::string FlagsForSamples(const std::vector<Port>& inputs, const OpenSizes& open) {
  return FlagsFor(inputs, open, [&](const Expr& dim, bool takes_lists) {
    std::set<int64_t> sizes;
    for (const Dims& sample : SampleDims({dim}, open)) sizes.insert(sample[0]);
    return takes_lists && sizes.size() > 1 ? Join(Dims(sizes.begin(), sizes.end()), ",")
                                           : fmt::format("{}..{}", *sizes.begin(), *sizes.rbegin());
  });
}

}  // namespace tunesmith
