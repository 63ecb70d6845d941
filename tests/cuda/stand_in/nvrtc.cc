// A stand-in for NVRTC. It compiles the source for the host, behind shim.cuh, and gives the shared
// object as both "cubin" and "PTX": that word, the architecture, and the bytes in hexadecimal.
// With CUDA_STAND_IN_SPILLS set, it reports that every kernel spills.

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace {

constexpr int kArchitectures[] = {75, 80, 86, 89, 90, 100, 120};
constexpr int kCompilationError = 6;

struct Program {
  std::string source;
  std::string log;
  std::string cubin;
  std::string ptx;
};

std::string ReadFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string Exports(const std::string& source) {
  std::string lines = "\nSTAND_IN_SHARED_MEMORY\n";
  for (size_t at = 0; (at = source.find("__launch_bounds__(", at)) != std::string::npos; ++at) {
    char threads[16];
    char name[64];
    const std::string line = source.substr(at, 128);
    if (std::sscanf(line.c_str(), "__launch_bounds__(%15[0-9], %*d) %63[^(]", threads, name) == 2)
      lines += std::string("STAND_IN_EXPORT(") + name + ", " + threads + ")\n";
  }
  return lines;
}

// The checks trap on a misaligned vector, and on index arithmetic that is too narrow.
bool CompileForHost(const std::string& folder) {
  const std::string source = folder + "/kernel.cc";
  const std::string object = folder + "/kernel.so";
  const std::string log = folder + "/log";
  const char* const command[] = {
      STAND_IN_COMPILER,
      "-std=gnu++17",
      "-O1",
      "-w",
      "-shared",
      "-fPIC",
      "-s",
      "-march=native",
      "-fvisibility=hidden",
      "-fno-exceptions",
      "-ffp-contract=off",
      "-fno-math-errno",
      "-fno-strict-aliasing",
      "-fsanitize=alignment,signed-integer-overflow,integer-divide-by-zero,shift",
      "-fsanitize-undefined-trap-on-error",
      "-include",
      STAND_IN_SHIM,
      source.c_str(),
      "-nostdlib",
      "-lm",
      "-lc",
      "-o",
      object.c_str(),
      nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = posix_spawn(&child, command[0], &actions, nullptr, const_cast<char* const*>(command),
                           environ);
  posix_spawn_file_actions_destroy(&actions);
  return status == 0 && waitpid(child, &status, 0) == child && status == 0;
}

std::string Hexadecimal(const std::string& bytes) {
  std::string text;
  for (const unsigned char byte : bytes)
    text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return text;
}

int Size(const std::string& output, size_t* size) {
  *size = output.size() + 1;
  return 0;
}

int Get(const std::string& output, char* to) {
  std::strcpy(to, output.c_str());
  return 0;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return 0;
}

const char* nvrtcGetErrorString(int) { return "the stand-in failed"; }

int nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kArchitectures);
  return 0;
}

int nvrtcGetSupportedArchs(int* list) {
  std::ranges::copy(kArchitectures, list);
  return 0;
}

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char* const*,
                       const char* const*) {
  *program = new Program{source};
  return 0;
}

int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  int sm = 0;
  for (int index = 0; index < count; ++index)
    std::sscanf(options[index], "--gpu-architecture=sm_%d", &sm);
  std::string folder = std::filesystem::temp_directory_path() / "stand-in-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return 1;
  std::ofstream(folder + "/kernel.cc") << program->source << Exports(program->source);
  const bool compiled = CompileForHost(folder);
  program->log = ReadFile(folder + "/log");
  if (std::getenv("CUDA_STAND_IN_SPILLS") != nullptr)
    program->log +=
        "ptxas         .     8 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads\n";
  const std::string code = std::to_string(sm) + " " + Hexadecimal(ReadFile(folder + "/kernel.so"));
  program->cubin = "cubin " + code;
  program->ptx = "ptx " + code;
  std::filesystem::remove_all(folder);
  return compiled ? 0 : kCompilationError;
}

int nvrtcGetProgramLogSize(Program* program, size_t* size) { return Size(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* to) { return Get(program->log, to); }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return Size(program->cubin, size); }
int nvrtcGetCUBIN(Program* program, char* to) { return Get(program->cubin, to); }
int nvrtcGetPTXSize(Program* program, size_t* size) { return Size(program->ptx, size); }
int nvrtcGetPTX(Program* program, char* to) { return Get(program->ptx, to); }

}  // extern "C"
