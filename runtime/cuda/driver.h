#pragma once

#include <cstddef>
#include <cstdint>

namespace tunesmith::runtime {

// NVIDIA's driver library, loaded at run time, with the part of cuda.h that is used here. Each
// function goes by the symbol of one version of it, whose signature can never change.
class Driver {
  void* library_ = Open();

 public:
  using Handle = void*;  // Of a context, module, function, stream, event, graph or node.
  using Pointer = unsigned long long;

  enum Status : int {
    kOutOfMemory = 2,
    kStubLibrary = 34,
    kNoDevice = 100,
    kNotReady = 600,
    kMissing = -1
  };
  enum Attribute : int { kL2Bytes = 38, kMajor = 75, kMinor = 76, kMostSharedBytes = 97 };
  static constexpr int kDynamicSharedBytes = 8;  // A function's attribute.
  static constexpr unsigned kNonBlocking = 1;    // A stream's flag.
  static constexpr unsigned kUntimed = 2;        // An event's flag.
  static constexpr int kDeviceMemory = 2;        // A type of memory.

  struct KernelNode {  // CUDA_KERNEL_NODE_PARAMS_v2
    Handle function;
    unsigned blocks[3];
    unsigned threads[3];
    unsigned shared_bytes;
    void** parameters;
    void** extra = nullptr;
    Handle unused[2] = {};
  };

  struct CopyNode {  // CUDA_MEMCPY3D_v2
    struct Side {
      size_t origin[4] = {};
      int memory_type = kDeviceMemory;
      void* on_host = nullptr;
      Pointer address;
      Handle unused[2] = {};
      size_t pitch;
      size_t height = 1;
    };

    Side from;
    Side to;
    size_t width;
    size_t height = 1;
    size_t depth = 1;
  };

  template <typename... Args>
  class Function {
   public:
    Function(void* library, const char* symbol)
        : library_(library),
          symbol_(symbol),
          address_(reinterpret_cast<int (*)(Args...)>(Find(library, symbol))) {}

    // Zero on success.
    int Try(Args... args) const { return address_ != nullptr ? address_(args...) : kMissing; }

    // Sets the last error if it returns false.
    bool operator()(Args... args) const {
      const int status = Try(args...);
      return status == 0 || Report(library_, symbol_, status);
    }

    const char* symbol() const { return symbol_; }

   private:
    void* library_;
    const char* symbol_;
    int (*address_)(Args...);
  };

  Function<unsigned> init{library_, "cuInit"};
  Function<int*> version{library_, "cuDriverGetVersion"};
  Function<int*> count_devices{library_, "cuDeviceGetCount"};
  Function<int*, int> get_device{library_, "cuDeviceGet"};
  Function<char*, int, int> get_name{library_, "cuDeviceGetName"};
  Function<int*, int, int> get_attribute{library_, "cuDeviceGetAttribute"};

  Function<Handle*, int> retain_context{library_, "cuDevicePrimaryCtxRetain"};
  Function<int> release_context{library_, "cuDevicePrimaryCtxRelease_v2"};
  Function<int*> current_device{library_, "cuCtxGetDevice"};
  Function<Handle*> current_context{library_, "cuCtxGetCurrent"};
  Function<Handle> push_context{library_, "cuCtxPushCurrent_v2"};
  Function<Handle*> pop_context{library_, "cuCtxPopCurrent_v2"};

  Function<Pointer*, size_t> allocate{library_, "cuMemAlloc_v2"};
  Function<Pointer> free{library_, "cuMemFree_v2"};
  Function<void**, size_t> allocate_pinned{library_, "cuMemAllocHost_v2"};
  Function<void*> free_pinned{library_, "cuMemFreeHost"};
  Function<Pointer, const void*, size_t, Handle> upload{library_, "cuMemcpyHtoDAsync_v2"};
  Function<void*, Pointer, size_t, Handle> download{library_, "cuMemcpyDtoHAsync_v2"};
  Function<Pointer, Pointer, size_t, Handle> copy{library_, "cuMemcpyDtoDAsync_v2"};
  Function<Pointer, unsigned char, size_t, Handle> fill{library_, "cuMemsetD8Async"};

  Function<Handle*, const void*> load_module{library_, "cuModuleLoadData"};
  Function<Handle> unload_module{library_, "cuModuleUnload"};
  Function<Handle*, Handle, const char*> get_function{library_, "cuModuleGetFunction"};
  Function<Handle, int, int> set_function_attribute{library_, "cuFuncSetAttribute"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
           void**, void**>
      launch{library_, "cuLaunchKernel"};

  Function<Handle*, unsigned> create_stream{library_, "cuStreamCreate"};
  Function<Handle> destroy_stream{library_, "cuStreamDestroy_v2"};
  Function<Handle> synchronize{library_, "cuStreamSynchronize"};
  Function<Handle> query{library_, "cuStreamQuery"};
  Function<Handle, Handle, unsigned> wait_for_event{library_, "cuStreamWaitEvent"};
  Function<Handle*, unsigned> create_event{library_, "cuEventCreate"};
  Function<Handle> destroy_event{library_, "cuEventDestroy_v2"};
  Function<Handle, Handle> record_event{library_, "cuEventRecord"};
  Function<float*, Handle, Handle> milliseconds_between{library_, "cuEventElapsedTime"};

  Function<Handle*, unsigned> create_graph{library_, "cuGraphCreate"};
  Function<Handle*, Handle, const Handle*, size_t, const KernelNode*> add_kernel_node{
      library_, "cuGraphAddKernelNode_v2"};
  Function<Handle*, Handle, const Handle*, size_t, const CopyNode*, Handle> add_copy_node{
      library_, "cuGraphAddMemcpyNode"};
  Function<Handle*, Handle, unsigned long long> instantiate{library_,
                                                            "cuGraphInstantiateWithFlags"};
  Function<Handle, Handle> launch_graph{library_, "cuGraphLaunch"};
  Function<Handle> destroy_graph{library_, "cuGraphDestroy"};
  Function<Handle> destroy_instance{library_, "cuGraphExecDestroy"};

  // The driver's words for a status.
  const char* Describe(int status) const { return Describe(library_, status); }

 private:
  static void* Open();
  static void* Find(void* library, const char* symbol);
  static const char* Describe(void* library, int status);
  static bool Report(void* library, const char* symbol, int status);
};

// Plans do arithmetic on device addresses as on any others.
inline Driver::Pointer ToDevicePointer(const void* address) {
  return reinterpret_cast<uintptr_t>(address);
}

}  // namespace tunesmith::runtime
