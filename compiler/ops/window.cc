#include "compiler/ops/window.h"

#include <algorithm>
#include <climits>

#include "compiler/expr/size.h"
#include "compiler/ops/shape_rules.h"
#include "support/text.h"

namespace tunesmith {
namespace {

Dims Checked(std::string_view name, Dims values, size_t size, int64_t least) {
  const auto in_range = [&](int64_t value) { return value >= least && value <= INT_MAX; };
  if (values.size() != size || !std::ranges::all_of(values, in_range)) {
    Refuse("{} is {}, and must be {} from {} to 2^31 - 1", name, ToString(values),
           Count(static_cast<int64_t>(size), "number"), least);
  }
  return values;
}

Window CheckedWindow(
    const Dims& kernel, size_t rank,
    const std::function<Dims(const char* name, size_t size, int64_t least)>& read) {
  Window window{.kernel = Checked("the kernel's shape", kernel, rank, 1),
                .strides = read("strides", rank, 1),
                .dilations = read("dilations", rank, 1),
                .auto_pad = "NOTSET"};
  const Exprs pads = ToShape(read("pads", 2 * rank, 0));
  for (size_t axis = 0; axis < rank; ++axis) CheckedElementCount({window.Reach(axis)});
  window.pads_before = Sublist(pads, 0, rank);
  window.pads_after = Sublist(pads, rank);
  return window;
}

}  // namespace

Expr Window::Covered(size_t axis, const Expr& count) const {
  return CheckedProduct({count, strides[axis]}) + (Reach(axis) - strides[axis]);
}

void Window::SplitPadding(size_t axis, const Expr& total) {
  pads_before[axis] = Canonical((auto_pad == "SAME_UPPER" ? total : total + 1) / 2);
  pads_after[axis] = Canonical(total - pads_before[axis]);
}

Exprs Window::Source(const Exprs& position, const Exprs& tap) const {
  Exprs source;
  for (size_t axis = 0; axis < rank(); ++axis) {
    source.push_back(position[axis] * strides[axis] + tap[axis] * dilations[axis] -
                     pads_before[axis]);
  }
  return source;
}

OpAttributes Window::Attributes() const {
  return {{"strides", strides},
          {"dilations", dilations},
          {"pads", Concatenate({pads_before, pads_after})}};
}

Dims ReadSizes(Call& call, const std::string& name, size_t size, int64_t least) {
  return Checked(name, call.Find<Dims>(name).value_or(Dims(size, least)), size, least);
}

Window ReadWindow(Call& call, const Dims& kernel, size_t rank) {
  Window window = CheckedWindow(kernel, rank, [&](const char* name, size_t size, int64_t least) {
    return ReadSizes(call, name, size, least);
  });
  window.auto_pad = call.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (window.auto_pad != "NOTSET") window.pads_before = window.pads_after = Exprs(rank, 0);
  return window;
}

Window ReadWindow(Invocation& op, const Dims& kernel, size_t rank) {
  return CheckedWindow(kernel, rank, [&](const char* name, size_t size, int64_t least) {
    return Checked(name, op.Ints(name), size, least);
  });
}

Shape SlideOver(GraphBuilder& graph, Window& window, const Shape& input, bool round_up) {
  const bool overhang = round_up && window.auto_pad == "NOTSET";
  Shape output;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    if (window.auto_pad.starts_with("SAME")) {
      output.push_back(graph.Dimension((input[axis] + (stride - 1)) / stride));
      window.SplitPadding(axis, Max(window.Covered(axis, output.back()) - input[axis], 0));
      continue;
    }
    const Expr room =
        input[axis] + window.Padding(axis) - window.Reach(axis) + (overhang ? stride - 1 : 0);
    graph.Require(LessEqual(0, room), "the window {} does not fit in the padded input {}",
                  {ToShape(window.kernel), input});
    const Expr last = room / stride;
    // A window that starts past the data would have nothing to pool.
    const Expr kept =
        Or(Bool(!overhang), Less(last * stride, window.pads_before[axis] + input[axis]));
    output.push_back(graph.Dimension(last + Select(kept, 1, 0)));
  }
  return output;
}

}  // namespace tunesmith
