#include "benchmarks/gpu_peers.h"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <dlfcn.h>

#include <memory>

#include "measure/gpu_timer.h"
#include "support/error.h"

namespace tunesmith {
namespace {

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

// The headers' macros turn a function's name into the symbol of its current version.
#define CALL(library, symbol, ...) \
  Expect(Find<decltype(symbol)>(library, #symbol)(__VA_ARGS__), #symbol)
#define DRIVER(symbol, ...) CALL("libcuda.so.1", symbol, __VA_ARGS__)
#define CUBLAS(symbol, ...) \
  CALL(fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR), symbol, __VA_ARGS__)
#define CUBLAS_LT(symbol, ...) \
  CALL(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR), symbol, __VA_ARGS__)
#define CUDNN(symbol, ...) CALL(fmt::format("libcudnn.so.{}", CUDNN_MAJOR), symbol, __VA_ARGS__)

struct Setting {
  const GpuLayer& layer;
  cudaStream_t stream;
  void* workspace;
  size_t workspace_bytes;

  bool is_half() const { return layer.input.dtype() == DType::kF16; }
};

int Size(const Tensor& tensor, size_t axis) { return static_cast<int>(tensor.dims()[axis]); }

// cuBLAS is column-major, so the weights are its first factor, and it makes the transpose of the
// output. They may be stored either way round.
struct Product {
  Product(const Setting& setting, cublasOperation_t order)
      : rows(Size(setting.layer.input, 0)),
        depth(Size(setting.layer.input, 1)),
        columns(Size(setting.layer.weights, 1)),
        type(setting.is_half() ? CUDA_R_16F : CUDA_R_32F),
        as_given(order == CUBLAS_OP_N) {}

  int weight_stride() const { return as_given ? columns : depth; }

  Peer Named(const std::string& name, decltype(Peer::issue) issue) const {
    return {name + (as_given ? ", NN" : ", TN"),
            {0, 1},
            as_given ? Peer::Order{0, 1} : Peer::Order{1, 0},
            std::move(issue)};
  }

  int rows;
  int depth;
  int columns;
  cudaDataType type;
  bool as_given;
};

// Without a workspace of ours, it would put allocations into the graph. To set the stream drops
// one.
std::vector<Peer> Cublas(const Setting& setting, cublasOperation_t order) {
  cublasHandle_t handle = nullptr;
  CUBLAS(cublasCreate, &handle);
  CUBLAS(cublasSetStream, handle, setting.stream);
  CUBLAS(cublasSetWorkspace, handle, setting.workspace, setting.workspace_bytes);
  const Product p(setting, order);
  return {p.Named("cuBLAS", [=](const void* x, const void* w, void* y) {
    CUBLAS(cublasSgemmEx, handle, order, CUBLAS_OP_N, p.columns, p.rows, p.depth, &kOne, w, p.type,
           p.weight_stride(), x, p.type, p.depth, &kZero, y, p.type, p.columns);
  })};
}

// The algorithms that its heuristic ranks highest.
std::vector<Peer> CublasLt(const Setting& setting, cublasOperation_t order) {
  constexpr int kMostAlgorithms = 8;
  const Product p(setting, order);
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t product = nullptr;
  cublasLtMatrixLayout_t w_layout = nullptr;
  cublasLtMatrixLayout_t x_layout = nullptr;
  cublasLtMatrixLayout_t y_layout = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  const uint64_t bytes = setting.workspace_bytes;
  CUBLAS_LT(cublasLtCreate, &handle);
  CUBLAS_LT(cublasLtMatmulDescCreate, &product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  CUBLAS_LT(cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSA, &order,
            sizeof(order));
  CUBLAS_LT(cublasLtMatrixLayoutCreate, &w_layout, p.type, p.weight_stride(),
            p.as_given ? p.depth : p.columns, p.weight_stride());
  CUBLAS_LT(cublasLtMatrixLayoutCreate, &x_layout, p.type, p.depth, p.rows, p.depth);
  CUBLAS_LT(cublasLtMatrixLayoutCreate, &y_layout, p.type, p.columns, p.rows, p.columns);
  CUBLAS_LT(cublasLtMatmulPreferenceCreate, &preference);
  CUBLAS_LT(cublasLtMatmulPreferenceSetAttribute, preference,
            CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &bytes, sizeof(bytes));
  cublasLtMatmulHeuristicResult_t found[kMostAlgorithms] = {};
  int count = 0;
  CUBLAS_LT(cublasLtMatmulAlgoGetHeuristic, handle, product, w_layout, x_layout, y_layout, y_layout,
            preference, kMostAlgorithms, found, &count);
  std::vector<Peer> peers;
  for (int rank = 0; rank < count; ++rank) {
    const auto issue = [=, algorithm = found[rank].algo](const void* x, const void* w, void* y) {
      CUBLAS_LT(cublasLtMatmul, handle, product, &kOne, w, w_layout, x, x_layout, &kZero, y,
                y_layout, y, y_layout, &algorithm, setting.workspace, bytes, setting.stream);
    };
    peers.push_back(p.Named(fmt::format("cuBLASLt {}", rank), issue));
  }
  return peers;
}

// cuDNN takes sizes in the order of NCHW, whatever the format.
cudnnTensorDescriptor_t Describe(const Tensor& image, cudnnTensorFormat_t format,
                                 cudnnDataType_t type) {
  cudnnTensorDescriptor_t descriptor = nullptr;
  CUDNN(cudnnCreateTensorDescriptor, &descriptor);
  CUDNN(cudnnSetTensor4dDescriptor, descriptor, format, type, Size(image, 0), Size(image, 3),
        Size(image, 1), Size(image, 2));
  return descriptor;
}

// Every algorithm, though most fit only some layers.
std::vector<Peer> Cudnn(const Setting& setting, cudnnTensorFormat_t format) {
  const auto& [input, weights, output, stride] = setting.layer;
  const cudnnDataType_t type = setting.is_half() ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
  cudnnHandle_t handle = nullptr;
  cudnnFilterDescriptor_t filter = nullptr;
  cudnnConvolutionDescriptor_t convolution = nullptr;
  CUDNN(cudnnCreate, &handle);
  CUDNN(cudnnSetStream, handle, setting.stream);
  CUDNN(cudnnCreateFilterDescriptor, &filter);
  CUDNN(cudnnSetFilter4dDescriptor, filter, type, format, Size(weights, 0), Size(weights, 1),
        Size(weights, 2), Size(weights, 3));
  CUDNN(cudnnCreateConvolutionDescriptor, &convolution);
  CUDNN(cudnnSetConvolution2dDescriptor, convolution, Size(weights, 2) / 2, Size(weights, 3) / 2,
        stride, stride, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  CUDNN(cudnnSetConvolutionGroupCount, convolution, Size(input, 3) / Size(weights, 1));
  CUDNN(cudnnSetConvolutionMathType, convolution,
        setting.is_half() ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH);
  cudnnTensorDescriptor_t x_shape = Describe(input, format, type);
  cudnnTensorDescriptor_t y_shape = Describe(output, format, type);

  const bool channels_last = format == CUDNN_TENSOR_NHWC;
  std::vector<Peer> peers;
  for (int number = 0; number < CUDNN_CONVOLUTION_FWD_ALGO_COUNT; ++number) {
    const auto algorithm = static_cast<cudnnConvolutionFwdAlgo_t>(number);
    const auto issue = [=](const void* x, const void* w, void* y) {
      size_t bytes = 0;
      CUDNN(cudnnGetConvolutionForwardWorkspaceSize, handle, x_shape, filter, convolution, y_shape,
            algorithm, &bytes);
      if (bytes > setting.workspace_bytes)
        Fail(Status::kUnavailable, "it needs a workspace of {} bytes", bytes);
      CUDNN(cudnnConvolutionForward, handle, &kOne, x_shape, x, filter, w, convolution, algorithm,
            setting.workspace, bytes, &kZero, y_shape, y);
    };
    peers.push_back({fmt::format("cuDNN {}, {}", number, channels_last ? "NHWC" : "NCHW"),
                     channels_last ? Peer::Order{0, 1, 2, 3} : Peer::Order{0, 3, 1, 2},
                     channels_last ? Peer::Order{0, 2, 3, 1} : Peer::Order{0, 1, 2, 3}, issue});
  }
  return peers;
}

}  // namespace

std::vector<Peer> PeersFor(const GpuLayer& layer, const runtime::GpuStream& stream,
                           const runtime::GpuMemory& workspace) {
  const Setting setting{layer, static_cast<cudaStream_t>(stream.handle()), workspace.data(),
                        static_cast<size_t>(workspace.size())};
  std::vector<Peer> peers;
  const auto add = [&](auto library, auto layout) {
    try {
      std::ranges::move(library(setting, layout), std::back_inserter(peers));
    } catch (const UserError& error) {
      fmt::print(stderr, "a library cannot be set up: {}\n", error.what());
    }
  };
  if (layer.is_product()) {
    for (const auto library : {Cublas, CublasLt}) {
      for (const cublasOperation_t order : {CUBLAS_OP_N, CUBLAS_OP_T}) add(library, order);
    }
  } else {
    for (const auto format : {CUDNN_TENSOR_NHWC, CUDNN_TENSOR_NCHW}) add(Cudnn, format);
  }
  return peers;
}

std::function<bool()> Capture(runtime::GpuStream& stream, const std::function<void()>& issue) {
  auto* const handle = static_cast<CUstream>(stream.handle());
  CUgraph graph = nullptr;
  CUgraphExec instance = nullptr;
  ExpectOfGpu(stream.Finish());
  DRIVER(cuStreamBeginCapture, handle, CU_STREAM_CAPTURE_MODE_RELAXED);
  try {
    issue();
  } catch (const UserError&) {
    DRIVER(cuStreamEndCapture, handle, &graph);
    throw;
  }
  DRIVER(cuStreamEndCapture, handle, &graph);
  DRIVER(cuGraphInstantiate, &instance, graph, 0);
  DRIVER(cuGraphDestroy, graph);
  return [=, driver = runtime::Driver()] { return driver.launch_graph(instance, handle); };
}

}  // namespace tunesmith
