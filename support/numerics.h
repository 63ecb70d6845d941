#pragma once

namespace tunesmith {

// What a kernel may do to its workload's arithmetic, beyond taking its sums in any order.
struct Numerics {
  // Trade multiplications for additions, as Winograd's method does. Rounding errors are then
  // larger.
  bool may_transform = true;
  // Round the float32 factors of products to TF32, which has the 11 bits of a float16.
  bool may_use_tf32 = false;

  bool operator==(const Numerics&) const = default;
};

}  // namespace tunesmith
