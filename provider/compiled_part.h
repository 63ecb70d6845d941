#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cache/find_library.h"
#include "provider/onnxruntime.h"
#include "provider/partition/rebuilt_list.h"

namespace tunesmith::provider {

// A compiled library, as ONNX Runtime runs a fused node.
class CompiledPart : public OrtNodeComputeInfo {
 public:
  // Starts a session, so that a library which cannot run here is never claimed for.
  CompiledPart(cache::Library library, std::vector<partition::RebuiltList> rebuilt);

  // Matches the library's inputs and outputs with those of the node, by name.
  void Connect(Ort::ConstNode fused);

 private:
  using Session = std::unique_ptr<void, void (*)(void*)>;

  struct Input {
    std::string name;
    DLDataType type;
    size_t place = 0;  // Among the node's.
  };

  template <typename Function>
  Function* Find(const char* name) const;

  Session TakeSession();
  void Run(Ort::KernelContext context);
  void RunIn(const Session& session, Ort::KernelContext context) const;
  void ExpectAsRebuilt(const partition::RebuiltList& list, Ort::KernelContext context) const;

  cache::Library library_;
  std::unique_ptr<void, int (*)(void*)> handle_;
  int (*run_)(void*, const DLTensor*, size_t, DLTensor*, size_t);
  const char* (*last_error_)();
  std::vector<partition::RebuiltList> rebuilt_;
  std::vector<std::string> given_;  // The inputs of the node.
  std::vector<Input> inputs_;
  std::vector<std::string> outputs_;
  std::vector<size_t> sources_;  // For each output of the node, the library's.

  // A session takes one call at a time, so there are as many as have been wanted at once. But each
  // draws the same random numbers, and a library that draws any has only one.
  bool is_random_ = false;
  std::mutex turn_;
  std::mutex idle_mutex_;
  std::vector<Session> idle_;
};

}  // namespace tunesmith::provider
