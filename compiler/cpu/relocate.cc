#include "compiler/cpu/relocate.h"

#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/Object/ObjectFile.h>

#include <deque>

#include "support/arithmetic.h"

namespace tunesmith {
namespace {

// Gives each section memory of its own here, and an offset in the block.
class Sections : public llvm::RuntimeDyld::MemoryManager {
 public:
  uint8_t* allocateCodeSection(uintptr_t size, unsigned alignment, unsigned,
                               llvm::StringRef) override {
    const int64_t offset = RoundUp(size_, std::max(alignment, 1U));
    size_ = offset + static_cast<int64_t>(size);
    return sections_.emplace_back(Section{offset, std::vector<uint8_t>(size)}).bytes.data();
  }
  uint8_t* allocateDataSection(uintptr_t size, unsigned alignment, unsigned id,
                               llvm::StringRef name, bool read_only) override {
    writable_ |= !read_only;
    return allocateCodeSection(size, alignment, id, name);
  }
  void registerEHFrames(uint8_t*, uint64_t, size_t) override {}
  void deregisterEHFrames() override {}
  bool finalizeMemory(std::string*) override { return false; }

  void AssignOffsets(llvm::RuntimeDyld& linker) const {
    Check(!writable_, "a kernel needs writable data");
    for (const Section& section : sections_) {
      linker.mapSectionAddress(section.bytes.data(), section.offset + kOrigin);
    }
  }

  std::string Block() const {
    std::string block(size_, '\0');
    for (const Section& section : sections_) {
      std::ranges::copy(section.bytes, block.begin() + section.offset);
    }
    return block;
  }

  // Any start of a page would do but zero, which LLVM takes for a section that was not loaded.
  static constexpr int64_t kOrigin = 1 << 20;

 private:
  struct Section {
    int64_t offset;
    std::vector<uint8_t> bytes;
  };

  std::deque<Section> sections_;
  int64_t size_ = 0;
  bool writable_ = false;
};

class NoImports : public llvm::LegacyJITSymbolResolver {
  llvm::JITSymbol findSymbol(const std::string&) override { return nullptr; }
  llvm::JITSymbol findSymbolInLogicalDylib(const std::string&) override { return nullptr; }
};

}  // namespace

MachineCode Relocate(std::string_view object, std::string_view entry) {
  const auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({object, "kernel"}));
  for (const llvm::object::SymbolRef& symbol : file->symbols()) {
    if ((llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0) {
      Bug("a kernel imports " + llvm::cantFail(symbol.getName()).str());
    }
  }
  Sections sections;
  NoImports no_imports;
  llvm::RuntimeDyld linker(sections, no_imports);
  linker.loadObject(*file);
  sections.AssignOffsets(linker);
  linker.resolveRelocations();
  if (linker.hasError()) Bug("a kernel cannot be relocated: " + linker.getErrorString().str());
  return {sections.Block(),
          static_cast<int64_t>(linker.getSymbol(entry).getAddress()) - Sections::kOrigin};
}

}  // namespace tunesmith
