#include "server/file_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "proto/protocol.h"
#include "proto/sha256.h"

namespace tunesmith {
namespace {

constexpr size_t kMaxFiles = 256;

Descriptor NamelessFile() {
  const TemporaryFolder folder;
  Descriptor file(open((folder.path() / "cached").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (file.get() < 0) Reject(Code::kAborted, "cannot make a temporary file: {}", SystemError());
  return file;
}

void Append(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0) Reject(Code::kAborted, "cannot write a temporary file: {}", SystemError());
    bytes.remove_prefix(written);
  }
}

}  // namespace

Path FileCache::File::path() const {
  return fmt::format("/proc/{}/fd/{}", getpid(), descriptor.get());
}

std::string FileCache::File::Read(int64_t offset, size_t bytes) const {
  std::string chunk(std::min<int64_t>(size - offset, static_cast<int64_t>(bytes)), '\0');
  if (pread(descriptor.get(), chunk.data(), chunk.size(), offset) != chunk.size())
    Reject(Code::kAborted, "cannot read a temporary file: {}", SystemError());
  return chunk;
}

std::shared_ptr<const FileCache::File> FileCache::Find(const std::string& sha256) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.complete && entry.file->sha256 == sha256; });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found);
  return found->file;
}

std::shared_ptr<const FileCache::File> FileCache::Receive(
    const std::string& sha256, int64_t size, const std::function<std::string()>& next_chunk) {
  std::shared_ptr<const File> file = Reserve(sha256, size);
  const auto settle = [&](bool complete) {
    const std::scoped_lock lock(mutex_);
    const auto entry = std::ranges::find(entries_, file, &Entry::file);
    entry->complete = complete;
    if (complete) return;
    bytes_ -= size;
    entries_.erase(entry);
  };
  try {
    Sha256 hash;
    for (int64_t left = size; left > 0;) {
      const std::string chunk = next_chunk();
      left -= std::ssize(chunk);
      if (chunk.empty() || left < 0)
        Reject(Code::kInvalidArgument, "the chunks do not add up to the file's {} bytes", size);
      hash.Add(chunk);
      Append(file->descriptor, chunk);
    }
    if (hash.Finish() != sha256) Reject(Code::kInvalidArgument, "the file has another hash");
  } catch (...) {
    settle(false);
    throw;
  }
  settle(true);
  return file;
}

int64_t FileCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  return bytes_;
}

std::shared_ptr<const FileCache::File> FileCache::Reserve(const std::string& sha256, int64_t size) {
  auto file = std::make_shared<const File>(File{sha256, size, NamelessFile()});
  const std::scoped_lock lock(mutex_);
  while (size > capacity_ - bytes_ || entries_.size() >= kMaxFiles) {
    if (size > capacity_ || !EvictOne()) {
      Reject(Code::kResourceExhausted, "a file of {} MiB does not fit in the cache of {} MiB",
             size >> 20, capacity_ >> 20);
    }
  }
  // The disk may be smaller than the capacity. One that cannot reserve space fails the write.
  while (fallocate(file->descriptor.get(), 0, 0, size) != 0 && errno == ENOSPC) {
    if (EvictOne()) continue;
    Reject(Code::kResourceExhausted, "a file of {} MiB does not fit under $TMPDIR", size >> 20);
  }
  bytes_ += size;
  entries_.push_back({file});
  return file;
}

bool FileCache::EvictOne() {
  const auto unused = std::ranges::find_if(
      entries_, [](const Entry& entry) { return entry.file.use_count() == 1; });
  if (unused == entries_.end()) return false;
  bytes_ -= unused->file->size;
  entries_.erase(unused);
  return true;
}

}  // namespace tunesmith
