#include "compiler/library/link.h"

#include <vector>

#include "support/error.h"
#include "support/subprocess.h"

namespace tunesmith {

// Embedded by the build. Empty where it had no compiler for the architecture.
std::string_view X86RuntimeObject();
std::string_view Aarch64RuntimeObject();

namespace {

constexpr std::string_view kExports[] = {"signature",      "create",          "run",
                                         "reset",          "destroy",         "last_error",
                                         "internal_steps", "internal_profile"};

std::string_view RuntimeObject(const Target& target) {
  return target.isa == Isa::kNeon ? Aarch64RuntimeObject() : X86RuntimeObject();
}

// As a process, because LLD 19 keeps pointers from one link in globals, and a second link in the
// same process writes through them.
void RunLinker(const Target& target, std::vector<std::string> arguments) {
  // Under a name of our own, since a plain ld.lld in /usr/bin may be of any version.
  const Path bundled = ProgramFolder() / "tune-ld";
  arguments.insert(arguments.begin(),
                   {Exists(bundled) ? bundled.string() : TUNESMITH_LINKER, "-shared", "-m",
                    target.isa == Isa::kNeon ? "aarch64linux" : "elf_x86_64"});
  if (const std::optional<std::string> failure = FailureOf(arguments))
    Refuse("cannot write the library: {}", failure->substr(0, failure->find('\n')));
}

}  // namespace

void ExpectRuntimeFor(const Target& target) {
  if (!RuntimeObject(target).empty()) return;
  Fail(Status::kUnavailable,
       "this build cannot compile for {}\n  install g++-{}-linux-gnu and build Tunesmith again",
       target.name, target.isa == Isa::kNeon ? "aarch64" : "x86-64");
}

void LinkLibrary(const Path& model_object, const Target& target, const std::string& prefix,
                 const Path& output) {
  ExpectRuntimeFor(target);
  const auto input = [&](const char* name, std::string_view bytes) {
    const Path path = model_object.parent_path() / name;
    WriteFile(path, bytes);
    return path.string();
  };

  // An empty stand-in makes the library depend on libc, with no libc for the target at hand.
  const std::string libc = model_object.parent_path() / "libc.so";
  RunLinker(target, {"-soname", "libc.so.6", input("libc.ld", "placeholder = 0;"), "-o", libc});

  // The weights come last, so that code reaches everything else with 32-bit offsets.
  std::string script = "SECTIONS { .weights : { *(.weights) } } INSERT AFTER .bss;\n";
  std::string exports;
  for (const std::string_view name : kExports) {
    script += fmt::format("{}_{} = tunesmith_runtime_{};\n", prefix, name, name);
    exports += fmt::format("{}_{}; ", prefix, name);
  }
  // Addresses agree with file offsets up to huge pages, so that the system can map weights as such.
  RunLinker(target,
            {input("runtime.o", RuntimeObject(target)), model_object, libc, "-T",
             input("layout.ld", script), "--version-script",
             input("exports.map", "{ global: " + exports + "local: *; };"), "--eh-frame-hdr", "-z",
             "max-page-size=2097152", "-z", "now", "-z", "noexecstack", "--no-mmap-output-file",
             "-o", std::filesystem::absolute(output)});
}

}  // namespace tunesmith
