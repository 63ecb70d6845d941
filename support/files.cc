#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

[[noreturn]] void Cannot(std::string_view verb, const Path& path, std::string_view cause) {
  Refuse("cannot {} {}: {}", verb, Quoted(path.string()), cause);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

MappedFile::MappedFile(const Path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) Cannot("read", path, SystemError());
  if (S_ISDIR(status.st_mode)) Cannot("read", path, "it is a folder");
  if (!S_ISREG(status.st_mode)) Cannot("read", path, "it is not a regular file");
  if (status.st_size == 0) return;
  const void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) Cannot("read", path, SystemError());
  bytes_ = {static_cast<const char*>(data), static_cast<size_t>(status.st_size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

PendingFile::PendingFile(Path path) : path_(std::move(path)) {
  std::error_code error;
  if (Exists(path_) && !is_regular_file(path_, error)) {
    Cannot("write", path_, "it is not a regular file");
  }
  if (path_.has_parent_path()) {
    create_directories(path_.parent_path(), error);
    if (error) Cannot("write", path_, error.message());
  }
  temporary_path_ = path_.parent_path() / fmt::format(".tune-{:08x}.tmp", std::random_device()());
  descriptor_ =
      Descriptor(open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (descriptor_.get() < 0) Cannot("write", path_, SystemError());
}

PendingFile::~PendingFile() {
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void PendingFile::Append(std::string_view bytes) { WriteAt(size_, bytes); }

void PendingFile::WriteAt(int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_.get(), bytes.data(), bytes.size(), offset);
    if (written < 0) Cannot("write", path_, SystemError());
    bytes.remove_prefix(written);
    offset += written;
  }
  size_ = std::max(size_, offset);
}

void PendingFile::Commit() {
  if (rename(temporary_path_.c_str(), path_.c_str()) != 0) Cannot("write", path_, SystemError());
  temporary_path_.clear();
}

TemporaryFolder::TemporaryFolder() {
  const char* root = std::getenv("TMPDIR");
  const Path parent = root != nullptr && *root != '\0' ? root : "/tmp";
  std::string pattern = parent / "tune-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    Refuse("cannot make a folder in {}: {}\n  set TMPDIR to a writable folder",
           Quoted(parent.string()), SystemError());
  }
  path_ = std::filesystem::absolute(pattern);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

void WriteFile(const Path& path, std::string_view bytes) {
  PendingFile file(path);
  file.Append(bytes);
  file.Commit();
}

bool Exists(const Path& path) {
  std::error_code ignored;
  return exists(path, ignored);
}

}  // namespace tunesmith
