#include "compiler/library/link.h"

#include <lld/Common/Driver.h>
#include <llvm/Support/raw_ostream.h>

#include <mutex>
#include <vector>

#include "support/error.h"

LLD_HAS_DRIVER(elf)

namespace tunesmith {

// Embedded by the build. Empty where it had no compiler for the architecture.
std::string_view X86RuntimeObject();
std::string_view Aarch64RuntimeObject();

namespace {

constexpr std::string_view kExports[] = {
    "signature", "create", "run", "destroy", "last_error", "internal_steps", "internal_profile"};

std::string_view RuntimeObject(const Target& target) {
  return target.isa == Isa::kNeon ? Aarch64RuntimeObject() : X86RuntimeObject();
}

void RunLinker(const Target& target, const std::vector<std::string>& arguments) {
  std::vector<const char*> command = {"ld.lld", "-shared", "-m",
                                      target.isa == Isa::kNeon ? "aarch64linux" : "elf_x86_64"};
  for (const std::string& argument : arguments) command.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  // LLD keeps its state in globals.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  if (lld::lldMain(command, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    Refuse("cannot write the library: {}", llvm::StringRef(messages).trim().str());
  }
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
  RunLinker(target, {input("runtime.o", RuntimeObject(target)), model_object, libc, "-T",
                     input("layout.ld", script), "--version-script",
                     input("exports.map", "{ global: " + exports + "local: *; };"),
                     "--eh-frame-hdr", "-z", "now", "-z", "noexecstack", "--no-mmap-output-file",
                     "-o", std::filesystem::absolute(output)});
}

}  // namespace tunesmith
