#include "compiler/library/object_file.h"

#include <elf.h>

#include <algorithm>
#include <string>
#include <vector>

#include "runtime/kernel.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kWeightsStart = 4096;

template <typename T>
std::string_view BytesOf(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

}  // namespace

ObjectFile::ObjectFile(const Path& path, Isa isa) : file_(path), isa_(isa) {
  file_.Append(std::string(kWeightsStart, '\0'));
}

int64_t ObjectFile::AppendAligned(std::string_view bytes, int64_t alignment) {
  const int64_t offset = RoundUp(file_.size(), alignment);
  file_.WriteAt(offset, bytes);
  return offset;
}

int64_t ObjectFile::AddWeights(std::string_view bytes) {
  return AppendAligned(bytes, runtime::kAlignment) - kWeightsStart;
}

void ObjectFile::Finish(std::string_view code, std::string_view plan) {
  std::string names(1, '\0');
  const auto name = [&](std::string_view text) {
    names.append(text).push_back('\0');
    return static_cast<Elf64_Word>(names.size() - text.size() - 1);
  };
  std::vector<Elf64_Shdr> sections(1);
  const auto add_section = [&](Elf64_Word title, Elf64_Word type, Elf64_Xword flags, int64_t offset,
                               size_t size, int64_t alignment) {
    sections.push_back({.sh_name = title,
                        .sh_type = type,
                        .sh_flags = flags,
                        .sh_offset = static_cast<Elf64_Off>(offset),
                        .sh_size = size,
                        .sh_addralign = static_cast<Elf64_Xword>(alignment)});
  };
  std::vector<Elf64_Sym> symbols(1);
  const auto add_part = [&](std::string_view symbol, std::string_view section, Elf64_Xword flags,
                            int64_t offset, size_t size) {
    symbols.push_back({.st_name = name(symbol),
                       .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE),
                       .st_other = STV_HIDDEN,
                       .st_shndx = static_cast<Elf64_Section>(sections.size()),
                       .st_size = size});
    add_section(name(section), SHT_PROGBITS, SHF_ALLOC | flags, offset, size, kCodeAlignment);
  };

  AddWeights("\1");  // The linker would drop an empty section.
  add_part("tunesmith_weights", ".weights", 0, kWeightsStart, file_.size() - kWeightsStart);
  add_part("tunesmith_code", ".text", SHF_EXECINSTR, AppendAligned(code, kCodeAlignment),
           code.size());
  add_part("tunesmith_plan", ".rodata", 0, AppendAligned(plan, kCodeAlignment), plan.size());
  add_section(name(".symtab"), SHT_SYMTAB, 0, AppendAligned(BytesOf(symbols), 8),
              BytesOf(symbols).size(), 8);
  const auto names_index = static_cast<Elf64_Half>(sections.size());
  sections.back().sh_link = names_index;
  sections.back().sh_info = 1;  // The first global symbol.
  sections.back().sh_entsize = sizeof(Elf64_Sym);
  const Elf64_Word names_title = name(".strtab");
  add_section(names_title, SHT_STRTAB, 0, AppendAligned(names, 1), names.size(), 1);

  const Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_REL,
      .e_machine = static_cast<Elf64_Half>(isa_ == Isa::kNeon ? EM_AARCH64 : EM_X86_64),
      .e_version = EV_CURRENT,
      .e_shoff = static_cast<Elf64_Off>(AppendAligned(BytesOf(sections), 8)),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = static_cast<Elf64_Half>(sections.size()),
      .e_shstrndx = names_index};
  file_.WriteAt(0, BytesOf(std::vector{header}));
  file_.Commit();
}

}  // namespace tunesmith
