#include "compiler/tiles/subprogram.h"

#include <algorithm>

#include "compiler/expr/size.h"

namespace tunesmith {

Subprogram::Subprogram(ProgramBuilder& whole, const Part& part, Program program, int workers)
    : loops_(whole.loops()), operands_(part.operands), program_(std::move(program)) {
  for (Packing& packing : program_.packings) {
    packing.operand = operands_[packing.operand];
    whole.Adopt(std::move(packing));
  }

  // Scratch is laid out for the most that the part's own sizes can be.
  Bindings most;
  for (const Expr& size : part.workload.sizes) {
    if (std::ranges::count(whole.workload().sizes, size.get(), &Expr::get) == 0)
      most.emplace_back(size, RangeOf(size).max);
  }
  scratch_bytes_ = Substitute(program_.kernel.scratch_bytes, most);
  const Expr start = loops_.ReserveScratch(scratch_bytes_ * workers);
  for (KernelBuffer buffer : std::span(program_.kernel.buffers).subspan(operands_.size())) {
    if (buffer.space == KernelBuffer::Space::kScratch)
      buffer.offset = start + Substitute(buffer.offset, most);
    own_buffers_.push_back(loops_.AddBuffer(buffer));
  }
}

void Subprogram::Run(const std::vector<Placement>& buffers) const {
  loops_.Append(InliningAt({buffers}, false).Apply(program_.kernel.body));
}

void Subprogram::PrepareAt(const Site& site) const {
  loops_.Append(
      InliningAt(site, true).Apply(std::span(program_.kernel.body).first(program_.preparation)));
}

void Subprogram::RunAt(const Site& site) const {
  loops_.Append(
      InliningAt(site, true).Apply(std::span(program_.kernel.body).subspan(program_.preparation)));
}

Inlining Subprogram::InliningAt(const Site& site, bool nested) const {
  Inlining inlining{.sizes = site.sizes, .nested = nested, .thread = site.thread};
  for (const int operand : operands_) inlining.buffers.push_back(site.buffers[operand]);
  for (const int buffer : own_buffers_) {
    const DType dtype = program_.kernel.buffers[inlining.buffers.size()].dtype;
    inlining.buffers.push_back({buffer, site.worker * (scratch_bytes_ / SizeOf(dtype))});
  }
  return inlining;
}

}  // namespace tunesmith
