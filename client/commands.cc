#include "client/commands.h"

#include <cstdio>

#include "client/workspace.h"
#include "support/text.h"

namespace tunesmith {

void PrintResult(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    Refuse("cannot write the result: {}", SystemError());
}

void ExpectNoInput(const Options& options, const Path& written) {
  for (const Path& read : {options.model, DatabasePath(options)}) {
    // The database need not have been made yet.
    std::error_code missing;
    if (written == weakly_canonical(absolute(read), missing) || equivalent(written, read, missing))
      Fail(Status::kUsage, "-o would overwrite {}", Quoted(read.string()));
  }
}

}  // namespace tunesmith
