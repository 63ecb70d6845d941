#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace tunesmith {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

// A whole regular file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

// A file that takes its name only on Commit, so that nobody ever sees it half written. Missing
// folders are made.
class PendingFile {
 public:
  explicit PendingFile(Path path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void Append(std::string_view bytes);
  void WriteAt(int64_t offset, std::string_view bytes);
  void Commit();

  int64_t size() const { return size_; }
  const Path& temporary_path() const { return temporary_path_; }

 private:
  Path path_;
  Path temporary_path_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

// A new folder under $TMPDIR that is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

void WriteFile(const Path& path, std::string_view bytes);

// Whether anything is at `path`. A folder that cannot be searched holds nothing.
bool Exists(const Path& path);

}  // namespace tunesmith
