// tune-worker runs candidates, and so links neither LLVM nor any operator.

#include <cstdio>
#include <exception>
#include <string_view>

#include "measure/child.h"
#include "support/error.h"

int main(int argc, char** argv) {
  using tunesmith::Status;
  if (argc < 2 || std::string_view(argv[1]) != tunesmith::kChildFlag) {
    std::fputs(
        "error: tune starts this program by itself to measure kernels; this version has no server "
        "to connect it to\n",
        stderr);
    return static_cast<int>(Status::kUsage);
  }
  try {
    tunesmith::ServeParent({argv + 2, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tune-worker: %s\n", error.what());
    return static_cast<int>(Status::kInternal);
  }
}
