#include "provider/saved_parts.h"

#include <fmt/core.h>

#include "cache/program.h"
#include "support/error.h"
#include "support/text.h"

namespace tunesmith::provider {

void SaveParts(const std::vector<cache::Request>& requests, const Path& folder) try {
  std::string script = "# Arguments, such as --trials 500, go to each command.\nset -e\n";
  int number = 0;
  for (const cache::Request& request : requests) {
    Path model = request.model;
    if (model.empty()) {
      model = folder / fmt::format("part-{}", ++number) / "model.onnx";
      WriteFile(model, request.bytes);
      for (const auto& [name, bytes] : request.files) WriteFile(model.parent_path() / name, bytes);
    }
    script +=
        ShellWord(cache::DefaultProgram().string()) + " " + ShellWord(absolute(model).string());
    for (const std::string& flag : request.flags) script += " " + ShellWord(flag);
    script += " \"$@\"\n";
  }
  WriteFile(folder / "tune.sh", script);
} catch (const UserError& error) {
  Fail(Status::kUsage, "option save_parts: {}", error.what());
}

}  // namespace tunesmith::provider
