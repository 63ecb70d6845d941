// The cache as the Python package calls it. The two are released together, so this may change.

#include <fcntl.h>

#include <cstring>

#include "cache/find_library.h"
#include "support/error.h"

namespace tunesmith::cache {

// As python/tunesmith/_cache.py has it. Lists end with a null.
struct Call {
  const char* program;
  const char* model;
  const char* bytes;
  size_t size;
  const char* const* flags;
  const char* const* redirection;  // Null, or the flags that from now on stand in for those.

  // The caller owns these.
  char* text;    // The library's description, or else the error.
  void* handle;  // From dlopen.
  int hold;
};

namespace {

std::vector<std::string> Words(const char* const* list) {
  std::vector<std::string> words;
  while (*list != nullptr) words.emplace_back(*list++);
  return words;
}

Status Load(Call& call) try {
  const Request request{.model = call.model,
                        .bytes = {call.bytes, call.size},
                        .flags = Words(call.flags),
                        .program = call.program};
  const Library library = call.redirection != nullptr ? Redirect(request, Words(call.redirection))
                                                      : FindLibrary(request);
  if (!library.path.empty()) {
    call.handle = library.Load();
    call.hold = fcntl(library.hold.get(), F_DUPFD_CLOEXEC, 0);
  }
  call.text = strdup(library.description.c_str());
  return Status::kOk;
} catch (const std::exception& error) {
  call.text = strdup(error.what());
  const auto* of_user = dynamic_cast<const UserError*>(&error);
  return of_user != nullptr ? of_user->status() : Status::kInternal;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int tunesmith_load_cached(Call* call) {
  return static_cast<int>(Load(*call));
}

}  // namespace tunesmith::cache
