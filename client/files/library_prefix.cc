#include "client/files/library_prefix.h"

#include <llvm/Object/ELFObjectFile.h>
#include <llvm/TargetParser/Host.h>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// Only a compiled model has an export that ends so.
std::optional<std::string> PrefixOf(const llvm::object::ELFObjectFileBase& object) {
  constexpr std::string_view kMark = "_internal_steps";
  for (const llvm::object::ELFSymbolRef& symbol : object.getDynamicSymbolIterators()) {
    std::optional<llvm::StringRef> prefix = llvm::expectedToOptional(symbol.getName());
    if (prefix && prefix->consume_back(kMark)) return prefix->str();
  }
  return std::nullopt;
}

}  // namespace

bool IsElfFile(const Path& path) { return MappedFile(path).bytes().starts_with("\177ELF"); }

bool IsCompiledLibrary(std::string_view bytes) {
  if (!bytes.starts_with("\177ELF\2\1")) return false;  // Of 64 bits, and little-endian.
  const auto object =
      llvm::expectedToOptional(llvm::object::ELF64LEObjectFile::create({bytes, "library"}));
  return object && PrefixOf(*object);
}

std::string FindPrefix(const Path& library) {
  const MappedFile file(library);
  const std::string name = Quoted(library.string());
  // The section table is at the end, so a file that is cut short does not parse.
  auto parsed = llvm::object::ELF64LEObjectFile::create({file.bytes(), "library"});
  if (!parsed) Refuse("{} is truncated or damaged: {}", name, llvm::toString(parsed.takeError()));
  const auto& object = static_cast<const llvm::object::ELFObjectFileBase&>(*parsed);
  const std::optional<std::string> prefix = PrefixOf(object);
  if (!prefix) Refuse("{} is not a library that `tune compile` wrote", name);
  if (object.getArch() != llvm::Triple(llvm::sys::getProcessTriple()).getArch()) {
    Fail(Status::kUnavailable, "{} was compiled for {}, which this machine cannot run", name,
         llvm::Triple::getArchTypeName(object.getArch()).str());
  }
  return *prefix;
}

}  // namespace tunesmith
