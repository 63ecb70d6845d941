#include "client/output/result.h"

#include <cstdio>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

void PrintResult(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    Refuse("cannot write the result: {}", SystemError());
}

}  // namespace tunesmith
