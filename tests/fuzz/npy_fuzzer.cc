// Any file is either a tensor whose bytes fit its shape, or is refused.

#include "client/files/npy.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {  // NOLINT(*-naming)
  using namespace tunesmith;
  try {
    const Tensor tensor = ParseNpy({data, size});
    Check(tensor.size() == CheckedElementCount(tensor.dims()), "the bytes do not fit the shape");
  } catch (const UserError& error) {
    Check(*error.what() != '\0', "a refusal has no message");
  }
  return 0;
}
