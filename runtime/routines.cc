#include "runtime/routines.h"

namespace tunesmith::runtime {
namespace {

int64_t NonZero(const uint8_t* mask, int64_t rank, const int64_t* dims, int64_t* coordinates) {
  int64_t elements = 1;
  for (int64_t axis = 0; axis < rank; ++axis) elements *= dims[axis];
  int64_t count = 0;
  for (int64_t element = 0; element < elements; ++element) {
    if (mask[element] == 0) continue;
    int64_t rest = element;
    for (int64_t axis = rank - 1; axis >= 0; --axis) {
      coordinates[count * rank + axis] = rest % dims[axis];
      rest /= dims[axis];
    }
    ++count;
  }
  return count;
}

}  // namespace

int64_t RunRoutine(Routine routine, void* const* buffers, const int64_t* sizes) {
  switch (routine) {
    case Routine::kNonZero:
      return NonZero(static_cast<const uint8_t*>(buffers[1]), sizes[0], sizes + 1,
                     static_cast<int64_t*>(buffers[0]));
  }
  return 0;
}

}  // namespace tunesmith::runtime
