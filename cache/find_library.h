#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

// The first level of the cache: from a request to its library, by the digests of the files that
// `tune cache` said it depends on. The second level is that command.

namespace tunesmith::cache {

struct Request {
  Path model;  // An ONNX file, or empty for `bytes`.
  std::string_view bytes;
  std::map<std::string, std::string_view> files;  // The external data of `bytes`, by plain name.
  std::vector<std::string> flags;                 // Of the command, such as {"--threads", "2"}.
  Path program;                                   // `tune`, if that is not the DefaultProgram.
};

// A model's library in the user's cache. Nothing evicts it while this lives, and once it has been
// loaded, eviction does it no harm.
struct Library {
  Path path;                // Empty if --may-defer gave none.
  std::string description;  // What `tune cache --json` prints.
  std::string warning;      // If not empty, the user has to be shown it.
  Descriptor hold;

  // As dlopen does, even if the cache is mounted noexec. The exports start with "model_".
  void* Load() const;
};

// Runs `tune` only if something that the library depends on has changed, or is no file. Any number
// of threads and processes may call it at once. Fails as `tune compile` does.
Library FindLibrary(const Request& request);

// What `tune COMMAND MODEL --json` prints, for a command whose answer depends on neither external
// data, the database nor the machine. Failures are not kept.
std::string FindAnswer(const std::string& command, const Request& request);

// Finds the library with `flags` in place of the request's. If there is one, later requests with
// this content and these flags get it too, in every process and release, unless `flags` are then
// refused. So the sizes that a session has been tuned for outlast it.
Library Redirect(const Request& request, const std::vector<std::string>& flags);

}  // namespace tunesmith::cache
