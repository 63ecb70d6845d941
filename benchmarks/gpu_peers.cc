#include "benchmarks/gpu_peers.h"

#include <cublas_v2.h>
#include <cudnn.h>
#include <dlfcn.h>

#include <cmath>

#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int kRuns = 31;
constexpr float kOne = 1;
constexpr float kZero = 0;

// Loaded at run time, so that a machine without one of them still gets the other's figures.
template <typename Function>
Function* Find(const std::string& library, const char* symbol) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  void* address = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (address == nullptr) Fail(Status::kUnavailable, "{}", dlerror());
  return reinterpret_cast<Function*>(address);
}

void Expect(int status, const char* symbol) {
  if (status != 0) Fail(Status::kUnavailable, "{} gives status {}", symbol, status);
}

#define CALL(library, symbol, ...) \
  Expect(Find<decltype(symbol)>(library, #symbol)(__VA_ARGS__), #symbol)
#define CUBLAS(symbol, ...) \
  CALL(fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR), symbol, __VA_ARGS__)
#define CUDNN(symbol, ...) CALL(fmt::format("libcudnn.so.{}", CUDNN_MAJOR), symbol, __VA_ARGS__)

class Peer {
 public:
  Peer(const Layer& layer, const runtime::Gpu& gpu, GpuBench& bench)
      : layer_(layer),
        gpu_(gpu),
        bench_(bench),
        stream_(static_cast<cudaStream_t>(bench.stream().handle())),
        image_(Upload(layer.Image())),
        weights_(Upload(layer.Weights())),
        output_(Upload({layer.Output(layer.height), layer.Output(layer.width), layer.filters})) {}

  // cuBLAS is column-major, so it makes the transpose of the output. Its default math has no TF32.
  double TimeProduct() {
    cublasHandle_t handle = nullptr;
    CUBLAS(cublasCreate_v2, &handle);
    CUBLAS(cublasSetStream_v2, handle, stream_);
    const auto sgemm = Find<decltype(cublasSgemm_v2)>(
        fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR), "cublasSgemm_v2");
    const int rows = static_cast<int>(layer_.height * layer_.width);
    const int depth = static_cast<int>(layer_.channels);
    const int columns = static_cast<int>(layer_.filters);
    double best = HUGE_VAL;
    for (const cublasOperation_t order : {CUBLAS_OP_N, CUBLAS_OP_T}) {
      best = std::min(best, Time([&] {
                        Expect(sgemm(handle, order, CUBLAS_OP_N, columns, rows, depth, &kOne,
                                     weights_, order == CUBLAS_OP_N ? columns : depth, image_,
                                     depth, &kZero, output_, columns),
                               "cublasSgemm");
                      }));
    }
    CUBLAS(cublasDestroy_v2, handle);
    return best;
  }

  double TimeConvolution() {
    cudnnHandle_t handle = nullptr;
    CUDNN(cudnnCreate, &handle);
    CUDNN(cudnnSetStream, handle, stream_);
    const double best = std::min(TimeEveryAlgorithm(handle, CUDNN_TENSOR_NCHW),
                                 TimeEveryAlgorithm(handle, CUDNN_TENSOR_NHWC));
    CUDNN(cudnnDestroy, handle);
    if (best == HUGE_VAL) Fail(Status::kUnavailable, "cuDNN has no algorithm for it");
    return best;
  }

 private:
  double TimeEveryAlgorithm(cudnnHandle_t handle, cudnnTensorFormat_t format) {
    const auto narrow = [](int64_t size) { return static_cast<int>(size); };
    const int taps = narrow(layer_.taps);
    const int stride = narrow(layer_.stride);
    cudnnTensorDescriptor_t x = nullptr;
    cudnnTensorDescriptor_t y = nullptr;
    cudnnFilterDescriptor_t w = nullptr;
    cudnnConvolutionDescriptor_t convolution = nullptr;
    CUDNN(cudnnCreateTensorDescriptor, &x);
    CUDNN(cudnnCreateTensorDescriptor, &y);
    CUDNN(cudnnCreateFilterDescriptor, &w);
    CUDNN(cudnnCreateConvolutionDescriptor, &convolution);
    CUDNN(cudnnSetTensor4dDescriptor, x, format, CUDNN_DATA_FLOAT, 1, narrow(layer_.channels),
          narrow(layer_.height), narrow(layer_.width));
    CUDNN(cudnnSetTensor4dDescriptor, y, format, CUDNN_DATA_FLOAT, 1, narrow(layer_.filters),
          narrow(layer_.Output(layer_.height)), narrow(layer_.Output(layer_.width)));
    CUDNN(cudnnSetFilter4dDescriptor, w, CUDNN_DATA_FLOAT, format, narrow(layer_.filters),
          narrow(layer_.channels / layer_.groups), taps, taps);
    CUDNN(cudnnSetConvolution2dDescriptor, convolution, taps / 2, taps / 2, stride, stride, 1, 1,
          CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    CUDNN(cudnnSetConvolutionGroupCount, convolution, narrow(layer_.groups));
    CUDNN(cudnnSetConvolutionMathType, convolution, CUDNN_FMA_MATH);  // No TF32.

    const auto forward = Find<decltype(cudnnConvolutionForward)>(
        fmt::format("libcudnn.so.{}", CUDNN_MAJOR), "cudnnConvolutionForward");
    double best = HUGE_VAL;
    for (int number = 0; number < CUDNN_CONVOLUTION_FWD_ALGO_COUNT; ++number) try {
        const auto algorithm = static_cast<cudnnConvolutionFwdAlgo_t>(number);
        size_t bytes = 0;
        CUDNN(cudnnGetConvolutionForwardWorkspaceSize, handle, x, w, convolution, y, algorithm,
              &bytes);
        runtime::GpuMemory workspace;
        ExpectOfGpu(workspace.Allocate(gpu_.driver(), static_cast<int64_t>(bytes)));
        best = std::min(best, Time([&] {
                          Expect(forward(handle, &kOne, x, image_, w, weights_, convolution,
                                         algorithm, workspace.data(), bytes, &kZero, y, output_),
                                 "cudnnConvolutionForward");
                        }));
      } catch (const UserError&) {
        // Most algorithms fit only some layers.
      }
    CUDNN(cudnnDestroyConvolutionDescriptor, convolution);
    CUDNN(cudnnDestroyFilterDescriptor, w);
    CUDNN(cudnnDestroyTensorDescriptor, y);
    CUDNN(cudnnDestroyTensorDescriptor, x);
    return best;
  }

  // As a graph, or a slow host would leave the GPU waiting between the two events.
  double Time(const std::function<void()>& issue) {
    issue();
    const runtime::Driver& driver = gpu_.driver();
    runtime::Driver::Handle graph = nullptr;
    runtime::Driver::Handle instance = nullptr;
    ExpectOfGpu(bench_.stream().Finish() && driver.begin_capture(stream_, kRelaxed));
    issue();
    ExpectOfGpu(driver.end_capture(stream_, &graph) && driver.instantiate(&instance, graph, 0));
    std::vector<double> times(kRuns);
    for (double& time : times)
      time = bench_.TimeCold([&] { return driver.launch_graph(instance, stream_); });
    ExpectOfGpu(driver.destroy_instance(instance) && driver.destroy_graph(graph));
    return Median(times);
  }

  float* Upload(const Dims& dims) {
    const Tensor noise = Noise(dims);
    runtime::GpuMemory& memory = memory_.emplace_back();
    ExpectOfGpu(memory.Allocate(gpu_.driver(), std::ssize(noise.bytes())) &&
                bench_.stream().Upload(memory.data(), noise.data(), memory.size()) &&
                bench_.stream().Finish());
    return reinterpret_cast<float*>(memory.data());
  }

  static constexpr int kRelaxed = cudaStreamCaptureModeRelaxed;

  const Layer& layer_;
  const runtime::Gpu& gpu_;
  GpuBench& bench_;
  cudaStream_t stream_;
  std::deque<runtime::GpuMemory> memory_;
  float* image_;
  float* weights_;
  float* output_;
};

}  // namespace

double TimePeer(const Layer& layer, const runtime::Gpu& gpu, GpuBench& bench) {
  Peer peer(layer, gpu, bench);
  return layer.taps == 1 ? peer.TimeProduct() : peer.TimeConvolution();
}

}  // namespace tunesmith
