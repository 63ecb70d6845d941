#include "compiler/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "support/error.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith {
namespace {

std::vector<Path> FoldersIn(const char* variable) {
  const std::vector<std::string> folders = Split(Environment(variable).value_or(""), ":");
  return {folders.begin(), folders.end()};
}

// Where pip installs, for the Pythons that are at hand. None of them is run.
std::vector<Path> PackageFolders() {
  std::vector<Path> prefixes = FoldersIn("VIRTUAL_ENV");
  prefixes.push_back(ProgramFolder() / "..");
  for (const Path& folder : FoldersIn("PATH")) prefixes.push_back(folder / "..");
  for (const Path& home : FoldersIn("HOME")) prefixes.push_back(home / ".local");
  std::vector<Path> folders = FoldersIn("PYTHONPATH");
  // The wheel's programs are inside its package, and its extra installs NVRTC beside that.
  if (const Path package = ProgramFolder().parent_path(); Exists(package / "py.typed"))
    folders.insert(folders.begin(), package.parent_path());
  for (const Path& prefix : prefixes) {
    std::error_code missing;
    for (const Path& python : std::filesystem::directory_iterator(prefix / "lib", missing)) {
      if (python.filename().string().starts_with("python3"))
        folders.insert(folders.end(), {python / "site-packages", python / "dist-packages"});
    }
  }
  // A library is never loaded from wherever the command happens to be run.
  std::erase_if(folders, [](const Path& folder) { return folder.is_relative(); });
  return folders;
}

// An empty folder leaves the search to the loader.
void* OpenNvrtcIn(const Path& folder) {
  for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
    if (void* library = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  }
  return nullptr;
}

void* OpenNvrtc() {
  const Path toolkit = Environment("CUDA_HOME").value_or("/usr/local/cuda");
  for (const Path& folder : {Path(), toolkit / "lib64", toolkit / "lib"}) {
    if (void* library = OpenNvrtcIn(folder)) return library;
  }
  for (const Path& packages : PackageFolders()) {
    for (const char* folder : {"nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"}) {
      if (void* library = OpenNvrtcIn(packages / folder)) return library;
    }
  }
  Fail(Status::kUnavailable,
       "cannot find NVRTC (libnvrtc.so.13 or .12), which compiles for CUDA targets\n  run `pip "
       "install nvidia-cuda-nvrtc`, or install the CUDA toolkit and name it in CUDA_HOME");
}

// The part of nvrtc.h that is used here. Each function returns zero on success.
class Nvrtc {
  void* library_ = OpenNvrtc();

  template <typename Function>
  Function* Find(const char* name) const {
    void* address = dlsym(library_, name);
    if (address == nullptr) Fail(Status::kUnavailable, "the NVRTC that was found lacks {}", name);
    return reinterpret_cast<Function*>(address);
  }

  // NVRTC asks the loader for this library by name alone. That finds the one beside it only if the
  // folder is on the loader's path, or if it has been loaded already.
  Nvrtc() {
    int major = 0;
    int minor = 0;
    Dl_info found{};
    if (version(&major, &minor) != 0 || dladdr(reinterpret_cast<void*>(version), &found) == 0)
      return;
    const std::string name = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
    dlopen(Path(found.dli_fname).replace_filename(name).c_str(), RTLD_NOW | RTLD_LOCAL);
  }

 public:
  struct Output {
    int (*size)(void*, size_t*);
    int (*get)(void*, char*);
  };

  static const Nvrtc& Get() {
    static const Nvrtc nvrtc;
    return nvrtc;
  }

  Output FindOutput(const std::string& name) const {
    return {Find<int(void*, size_t*)>(("nvrtcGet" + name + "Size").c_str()),
            Find<int(void*, char*)>(("nvrtcGet" + name).c_str())};
  }

  using Create = int(void**, const char*, const char*, int, const char* const*, const char* const*);
  Create* create = Find<Create>("nvrtcCreateProgram");
  int (*destroy)(void**) = Find<int(void**)>("nvrtcDestroyProgram");
  int (*compile)(void*, int, const char* const*) =
      Find<int(void*, int, const char* const*)>("nvrtcCompileProgram");
  int (*version)(int*, int*) = Find<int(int*, int*)>("nvrtcVersion");
  int (*count_architectures)(int*) = Find<int(int*)>("nvrtcGetNumSupportedArchs");
  int (*list_architectures)(int*) = Find<int(int*)>("nvrtcGetSupportedArchs");
  const char* (*describe)(int) = Find<const char*(int)>("nvrtcGetErrorString");
  Output log = FindOutput("ProgramLog");
  Output cubin = FindOutput("CUBIN");
  Output ptx = FindOutput("PTX");
};

std::string Read(const Nvrtc::Output& output, void* program) {
  size_t size = 0;
  Check(output.size(program, &size) == 0, "NVRTC has no output");
  std::string bytes(size, '\0');
  Check(size == 0 || output.get(program, bytes.data()) == 0, "NVRTC withholds its output");
  return bytes;
}

std::string ReadText(const Nvrtc::Output& output, void* program) {
  std::string text = Read(output, program);
  return text.substr(0, text.find('\0'));
}

std::pair<int, int> Version() {
  std::pair<int, int> version;
  Nvrtc::Get().version(&version.first, &version.second);
  return version;
}

}  // namespace

CompiledCuda CompileCuda(const std::string& source, int sm) {
  constexpr int kCompilationError = 6;
  ExpectNvrtcFor(sm);
  const Nvrtc& nvrtc = Nvrtc::Get();
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", sm);
  // A product that is fused where the definition has none can tip a Floor or a comparison.
  std::vector<const char*> options = {architecture.c_str(), "--std=c++17", "--fmad=false",
                                      "--ptxas-options=-v", "--disable-warnings"};
  // A hit in the cache, which came with 12.9, leaves the log empty.
  if (Version() >= std::pair(12, 9)) options.push_back("--no-cache");

  void* program = nullptr;
  int status = nvrtc.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  if (status != 0) Fail(Status::kUnavailable, "NVRTC cannot start: {}", nvrtc.describe(status));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, nvrtc.destroy);
  status = nvrtc.compile(program, static_cast<int>(options.size()), options.data());
  const std::string log = ReadText(nvrtc.log, program);
  if (status == kCompilationError) Bug("NVRTC rejects a kernel: " + log);
  if (status != 0) {
    Fail(Status::kUnavailable, "NVRTC {} fails: {}\n  {}", NvrtcVersion(), nvrtc.describe(status),
         Printable(log.substr(0, log.find('\n'))));
  }
  return {Read(nvrtc.cubin, program), ReadText(nvrtc.ptx, program), log};
}

void ExpectNvrtcFor(int sm) {
  int count = 0;
  Nvrtc::Get().count_architectures(&count);
  std::vector<int> known(count);
  Nvrtc::Get().list_architectures(known.data());
  if (std::ranges::count(known, sm) > 0) return;
  Fail(
      Status::kUnavailable,
      "NVRTC {} cannot compile for sm_{}\n  it knows sm_{}; install a toolkit that has it, or name "
      "an older target",
      NvrtcVersion(), sm, Join(std::vector<int64_t>(known.begin(), known.end()), ", sm_"));
}

std::string NvrtcVersion() { return fmt::format("{}.{}", Version().first, Version().second); }

}  // namespace tunesmith
