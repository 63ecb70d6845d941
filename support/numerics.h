#pragma once

namespace tunesmith {

// What a kernel may do to its workload's arithmetic, beyond taking its sums in any order.
struct Numerics {
  // Trade multiplications for additions, as Winograd's method does. Rounding errors are then
  // larger.
  bool may_transform = true;

  bool operator==(const Numerics&) const = default;
};

}  // namespace tunesmith
