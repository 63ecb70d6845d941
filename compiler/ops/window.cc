#include "compiler/ops/window.h"

#include <algorithm>
#include <climits>

#include "support/arithmetic.h"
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

}  // namespace

void Window::SplitPadding(size_t axis, int64_t total) {
  const int64_t half = total >> 1;
  pads_before[axis] = auto_pad == "SAME_UPPER" ? half : total - half;
  pads_after[axis] = total - pads_before[axis];
}

Exprs Window::Source(const Exprs& position, const Exprs& tap) const {
  Exprs source;
  for (size_t axis = 0; axis < rank(); ++axis) {
    source.push_back(position[axis] * strides[axis] + tap[axis] * dilations[axis] -
                     pads_before[axis]);
  }
  return source;
}

std::string Window::Attributes() const {
  return fmt::format("strides={} dilations={} pads={},{}", Join(strides, ","), Join(dilations, ","),
                     Join(pads_before, ","), Join(pads_after, ","));
}

Dims ReadSizes(Call& call, const std::string& name, size_t size, int64_t least) {
  return Checked(name, call.Find<Dims>(name).value_or(Dims(size, least)), size, least);
}

Window ReadWindow(Call& call, const Dims& kernel, size_t rank) {
  Window window{
      .kernel = Checked("the kernel's shape", kernel, rank, 1),
      .strides = ReadSizes(call, "strides", rank, 1),
      .dilations = ReadSizes(call, "dilations", rank, 1),
      .auto_pad = call.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})};
  Dims pads = ReadSizes(call, "pads", 2 * rank, 0);
  if (window.auto_pad != "NOTSET") std::ranges::fill(pads, 0);
  window.pads_before.assign(pads.begin(), pads.begin() + std::ssize(kernel));
  window.pads_after.assign(pads.begin() + std::ssize(kernel), pads.end());
  return window;
}

Dims SlideOver(Window& window, const Dims& input, bool round_up) {
  Dims output;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    if (window.auto_pad.starts_with("SAME")) {
      const int64_t covered = (CeilDiv(input[axis], stride) - 1) * stride + window.Reach(axis);
      window.SplitPadding(axis, std::max<int64_t>(covered - input[axis], 0));
    }
    const int64_t data_end = window.pads_before[axis] + input[axis];
    const int64_t room = data_end + window.pads_after[axis] - window.Reach(axis);
    const bool overhang = round_up && window.auto_pad == "NOTSET";
    if (room < 0 && (!overhang || room <= -stride)) {
      Refuse("the window {} does not fit in the padded input {}", ToString(window.kernel),
             ToString(input));
    }
    int64_t count = (overhang ? CeilDiv(room, stride) : room / stride) + 1;
    // A window that starts past the data would have nothing to pool.
    if (overhang && (count - 1) * stride >= data_end) --count;
    output.push_back(count);
  }
  return output;
}

}  // namespace tunesmith
