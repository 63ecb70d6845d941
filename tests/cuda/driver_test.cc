// Holds the runtime's own declarations of the driver to the toolkit's, where that is installed.

#include "runtime/cuda/driver.h"

#include <gtest/gtest.h>

#if __has_include(<cuda.h>)
#include <cuda.h>

#include <bit>
#include <type_traits>

// The header maps this name to a newer version, which drivers before CUDA 12.8 lack.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float*, CUevent, CUevent);

namespace tunesmith::runtime {
namespace {

// Whether two types are passed alike, and so is what they point to, as far as both say.
template <typename A, typename B>
constexpr bool Alike() {
  if constexpr (std::is_void_v<A> || std::is_void_v<B>) {
    return true;
  } else if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    return Alike<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
  } else {
    return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B> &&
           std::is_floating_point_v<A> == std::is_floating_point_v<B>;
  }
}

template <typename... Ours, typename... Theirs>
void ExpectMatch(const Driver::Function<Ours...>& ours, const char* symbol,
                 CUresult (*)(Theirs...)) {
  EXPECT_STREQ(ours.symbol(), symbol);
  EXPECT_TRUE((Alike<Ours, Theirs>() && ...)) << symbol;
}

// The header's macros turn a function's name into the symbol of its current version.
#define SYMBOL_OF(name) #name
#define EXPECT_IS(ours, name) \
  ExpectMatch(driver.ours, SYMBOL_OF(name), static_cast<decltype(&name)>(nullptr))

TEST(DriverTest, FunctionsAreTheToolkits) {
  const Driver driver;
  EXPECT_IS(init, cuInit);
  EXPECT_IS(version, cuDriverGetVersion);
  EXPECT_IS(count_devices, cuDeviceGetCount);
  EXPECT_IS(get_device, cuDeviceGet);
  EXPECT_IS(get_name, cuDeviceGetName);
  EXPECT_IS(get_attribute, cuDeviceGetAttribute);
  EXPECT_IS(retain_context, cuDevicePrimaryCtxRetain);
  EXPECT_IS(release_context, cuDevicePrimaryCtxRelease);
  EXPECT_IS(current_device, cuCtxGetDevice);
  EXPECT_IS(current_context, cuCtxGetCurrent);
  EXPECT_IS(push_context, cuCtxPushCurrent);
  EXPECT_IS(pop_context, cuCtxPopCurrent);
  EXPECT_IS(allocate, cuMemAlloc);
  EXPECT_IS(free, cuMemFree);
  EXPECT_IS(allocate_pinned, cuMemAllocHost);
  EXPECT_IS(free_pinned, cuMemFreeHost);
  EXPECT_IS(upload, cuMemcpyHtoDAsync);
  EXPECT_IS(download, cuMemcpyDtoHAsync);
  EXPECT_IS(copy, cuMemcpyDtoDAsync);
  EXPECT_IS(fill, cuMemsetD8Async);
  EXPECT_IS(load_module, cuModuleLoadData);
  EXPECT_IS(unload_module, cuModuleUnload);
  EXPECT_IS(get_function, cuModuleGetFunction);
  EXPECT_IS(set_function_attribute, cuFuncSetAttribute);
  EXPECT_IS(launch, cuLaunchKernel);
  EXPECT_IS(create_stream, cuStreamCreate);
  EXPECT_IS(destroy_stream, cuStreamDestroy);
  EXPECT_IS(synchronize, cuStreamSynchronize);
  EXPECT_IS(query, cuStreamQuery);
  EXPECT_IS(wait_for_event, cuStreamWaitEvent);
  EXPECT_IS(create_event, cuEventCreate);
  EXPECT_IS(destroy_event, cuEventDestroy);
  EXPECT_IS(record_event, cuEventRecord);
  EXPECT_IS(milliseconds_between, cuEventElapsedTime);
  EXPECT_IS(create_graph, cuGraphCreate);
  EXPECT_IS(add_kernel_node, cuGraphAddKernelNode);
  EXPECT_IS(add_copy_node, cuGraphAddMemcpyNode);
  EXPECT_IS(instantiate, cuGraphInstantiateWithFlags);
  EXPECT_IS(launch_graph, cuGraphLaunch);
  EXPECT_IS(destroy_graph, cuGraphDestroy);
  EXPECT_IS(destroy_instance, cuGraphExecDestroy);
}

TEST(DriverTest, AKernelNodeReadsAsTheToolkits) {
  char places[1];
  void* parameters[1];
  const auto node = std::bit_cast<CUDA_KERNEL_NODE_PARAMS_v2>(
      Driver::KernelNode{places, {1, 2, 3}, {4, 5, 6}, 7, parameters});
  EXPECT_EQ(static_cast<void*>(node.func), places);
  EXPECT_EQ(std::tuple(node.gridDimX, node.gridDimY, node.gridDimZ, node.blockDimX, node.blockDimY,
                       node.blockDimZ, node.sharedMemBytes),
            std::tuple(1, 2, 3, 4, 5, 6, 7));
  EXPECT_EQ(node.kernelParams, parameters);
  EXPECT_TRUE(node.extra == nullptr && node.kern == nullptr && node.ctx == nullptr);
}

TEST(DriverTest, ACopyNodeReadsAsTheToolkits) {
  const auto node = std::bit_cast<CUDA_MEMCPY3D_v2>(
      Driver::CopyNode{.from = {.address = 2, .pitch = 3, .height = 4},
                       .to = {.address = 5, .pitch = 6, .height = 7},
                       .width = 8,
                       .height = 9,
                       .depth = 10});
  EXPECT_EQ(std::tuple(node.srcMemoryType, node.srcDevice, node.srcPitch, node.srcHeight),
            std::tuple(CU_MEMORYTYPE_DEVICE, 2, 3, 4));
  EXPECT_EQ(std::tuple(node.dstMemoryType, node.dstDevice, node.dstPitch, node.dstHeight),
            std::tuple(CU_MEMORYTYPE_DEVICE, 5, 6, 7));
  EXPECT_EQ(std::tuple(node.WidthInBytes, node.Height, node.Depth), std::tuple(8, 9, 10));
}

TEST(DriverTest, ConstantsAreTheToolkits) {
  const std::pair<int, int> pairs[] = {
      {Driver::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY},
      {Driver::kStubLibrary, CUDA_ERROR_STUB_LIBRARY},
      {Driver::kNoDevice, CUDA_ERROR_NO_DEVICE},
      {Driver::kNotReady, CUDA_ERROR_NOT_READY},
      {Driver::kL2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
      {Driver::kMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {Driver::kMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
      {Driver::kMostSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
      {Driver::kDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
      {Driver::kNonBlocking, CU_STREAM_NON_BLOCKING},
      {Driver::kUntimed, CU_EVENT_DISABLE_TIMING},
      {Driver::kDeviceMemory, CU_MEMORYTYPE_DEVICE},
  };
  for (const auto& [ours, theirs] : pairs) EXPECT_EQ(ours, theirs);
}

}  // namespace
}  // namespace tunesmith::runtime

#endif
