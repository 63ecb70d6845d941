#include "measure/sandbox.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <memory>

#include "runtime/cgroup.h"
#include "support/error.h"
#include "support/executable_copy.h"

namespace tunesmith {
namespace {

// clang-format off
constexpr int kAllowedCalls[] = {
    // Descriptors that are open already.
    SCMP_SYS(read), SCMP_SYS(pread64), SCMP_SYS(lseek), SCMP_SYS(fstat), SCMP_SYS(dup),
    SCMP_SYS(close), SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(sendto),
    // Memory.
    SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mprotect),
    // Threads.
    SCMP_SYS(futex), SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity), SCMP_SYS(rseq),
    SCMP_SYS(set_robust_list), SCMP_SYS(gettid), SCMP_SYS(getpid), SCMP_SYS(exit),
    SCMP_SYS(exit_group),
    // Its own signals.
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
    SCMP_SYS(sigaltstack), SCMP_SYS(restart_syscall),
    // Time and chance.
    SCMP_SYS(clock_gettime), SCMP_SYS(clock_nanosleep), SCMP_SYS(nanosleep), SCMP_SYS(getrandom),
#ifdef __SANITIZE_ADDRESS__
    // UBSan, which is built in beside ASan, learns if a vptr is readable by writing it to a pipe.
    SCMP_SYS(pipe2), SCMP_SYS(write),
#endif
};

constexpr int kCallsDeniedWithAGpu[] = {
    // Other processes, and ways round the filter.
    SCMP_SYS(execve), SCMP_SYS(execveat), SCMP_SYS(fork), SCMP_SYS(vfork), SCMP_SYS(ptrace),
    SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev), SCMP_SYS(kill), SCMP_SYS(tkill),
    SCMP_SYS(rt_sigqueueinfo), SCMP_SYS(rt_tgsigqueueinfo), SCMP_SYS(pidfd_open),
    SCMP_SYS(pidfd_send_signal), SCMP_SYS(io_uring_setup), SCMP_SYS(perf_event_open), SCMP_SYS(bpf),
    SCMP_SYS(unshare), SCMP_SYS(setns),
    // The user's services, which would open any file on request, and the secrets that they share.
    SCMP_SYS(connect), SCMP_SYS(keyctl), SCMP_SYS(add_key), SCMP_SYS(request_key), SCMP_SYS(shmat),
    SCMP_SYS(msgsnd), SCMP_SYS(msgrcv),
    // What Landlock lets a process do to a file that it may not open.
    SCMP_SYS(truncate), SCMP_SYS(chmod), SCMP_SYS(fchmod), SCMP_SYS(fchmodat), SCMP_SYS(chown),
    SCMP_SYS(lchown), SCMP_SYS(fchown), SCMP_SYS(fchownat), SCMP_SYS(utime), SCMP_SYS(utimes),
    SCMP_SYS(futimesat), SCMP_SYS(utimensat), SCMP_SYS(setxattr), SCMP_SYS(lsetxattr),
    SCMP_SYS(fsetxattr), SCMP_SYS(removexattr), SCMP_SYS(lremovexattr), SCMP_SYS(fremovexattr),
    SCMP_SYS(getxattr), SCMP_SYS(lgetxattr), SCMP_SYS(inotify_add_watch), SCMP_SYS(fanotify_mark),
    // The same in calls that are newer than the headers, and have one number on every architecture:
    // fchmodat2, setxattrat, getxattrat, removexattrat and file_setattr.
    452, 463, 464, 466, 469,
};
// clang-format on

struct Grant {
  std::string path;
  Descriptor file;
};

// A signal handler can reach nothing but a global.
const std::vector<Grant>* grants = nullptr;

long OpenGranted(const char* path) {
  for (const Grant& grant : *grants) {
    if (grant.path != path) continue;
    lseek(grant.file.get(), 0, SEEK_SET);
    return dup(grant.file.get());
  }
  return -EPERM;
}

// dlopen takes only a path, and runs the library's code before it returns. So the filter has to be
// in force by then, and the two calls that take a path trap to here. This is a convenience and no
// guard: it does nothing that the filter would not let any code do.
void AnswerTrappedCall(int, siginfo_t* call, void* context) {
  mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
  const greg_t arguments[] = {machine.gregs[REG_RDI], machine.gregs[REG_RSI],
                              machine.gregs[REG_RDX]};
  auto& result = machine.gregs[REG_RAX];
#else
  const auto& arguments = machine.regs;
  auto& result = machine.regs[0];
#endif
  const auto* path = reinterpret_cast<const char*>(arguments[1]);
  if (call->si_syscall == SYS_openat) {
    result = OpenGranted(path);
  } else {
    result = *path == '\0' && syscall(SYS_fstat, arguments[0], arguments[2]) == 0 ? 0 : -EPERM;
  }
}

void Limit(int resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, most);
  setrlimit(resource, &limit);
}

void LimitResources() {
  // The limit is on top of what is mapped already, which under a sanitizer is terabytes.
  rlim_t mapped_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages;
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t memory = std::min(sysconf(_SC_PHYS_PAGES) * page, runtime::CgroupMemoryBytes());
  Limit(RLIMIT_DATA, mapped_pages * page + memory / 4 * 3);
  Limit(RLIMIT_FSIZE, 0);
  Limit(RLIMIT_NOFILE, 64);
}

class Filter {
 public:
  explicit Filter(uint32_t otherwise)
      : filter_(seccomp_init(otherwise), seccomp_release), error_(filter_ ? 0 : -ENOSYS) {}

  void operator()(uint32_t action, int call, std::vector<scmp_arg_cmp> conditions = {}) {
    if (error_ != 0) return;
    error_ =
        seccomp_rule_add_array(filter_.get(), action, call, conditions.size(), conditions.data());
  }

  void CoverAllThreads() {
    if (error_ == 0) error_ = seccomp_attr_set(filter_.get(), SCMP_FLTATR_CTL_TSYNC, 1);
  }

  // Returns why, if that fails.
  std::optional<std::string> Load() {
    // A filter cannot see the flags of clone3. Told that there is no such call, libc uses clone.
    (*this)(SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3));
    if (error_ == 0) error_ = seccomp_load(filter_.get());
    if (error_ != 0) return fmt::format("seccomp: {}", std::strerror(-error_));
    return std::nullopt;
  }

 private:
  std::unique_ptr<void, void (*)(void*)> filter_;
  int error_;
};

std::optional<std::string> LoadFilter() {
  Filter rule(SCMP_ACT_ERRNO(EPERM));
  for (const int call : kAllowedCalls) rule(SCMP_ACT_ALLOW, call);
  // Shared memory would escape the limit.
  rule(SCMP_ACT_ALLOW, SCMP_SYS(mmap), {{3, SCMP_CMP_MASKED_EQ, MAP_SHARED, 0}});
  for (const unsigned advice : {MADV_DONTNEED, MADV_HUGEPAGE})
    rule(SCMP_ACT_ALLOW, SCMP_SYS(madvise), {{2, SCMP_CMP_EQ, advice}});

  rule(SCMP_ACT_ALLOW, SCMP_SYS(clone), {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}});
  rule(SCMP_ACT_ALLOW, SCMP_SYS(tgkill), {{0, SCMP_CMP_EQ, static_cast<unsigned>(getpid())}});
  rule(SCMP_ACT_TRAP, SCMP_SYS(openat));
  rule(SCMP_ACT_TRAP, SCMP_SYS(newfstatat));
  return rule.Load();
}

}  // namespace

void BecomeExpendable() {
  // The parent's terminal or log could be read through these.
  const Descriptor nothing(open("/dev/null", O_WRONLY));
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nothing.get(), stream);
  // If memory runs out, this process is the one to go.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  Limit(RLIMIT_CORE, 0);
}

std::optional<std::string> EnterSandbox(const std::vector<Path>& files) {
  closefrom(STDERR_FILENO + 1);
  static std::vector<Grant> opened;
  for (const Path& file : files) opened.push_back({file, OpenForLoading(file)});
  grants = &opened;
  BecomeExpendable();
  LimitResources();

  struct sigaction action{};
  action.sa_sigaction = AnswerTrappedCall;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSYS, &action, nullptr);
  return LoadFilter();
}

std::optional<std::string> EnterGpuSandbox() {
  constexpr uint32_t kDeny = SCMP_ACT_ERRNO(EPERM);
  constexpr unsigned kSocketTypeBits = 0xf;
  Filter rule(SCMP_ACT_ALLOW);
  for (const int call : kCallsDeniedWithAGpu) rule(kDeny, call);
  rule(kDeny, SCMP_SYS(socket), {{0, SCMP_CMP_NE, AF_UNIX}});
  // A datagram needs no connection to reach a service. On a local socket, a raw one is the same.
  for (const int call : {SCMP_SYS(socket), SCMP_SYS(socketpair)}) {
    for (const unsigned type : {SOCK_DGRAM, SOCK_RAW})
      rule(kDeny, call, {{1, SCMP_CMP_MASKED_EQ, kSocketTypeBits, type}});
  }
  // The owner of a descriptor gets its signals. The kernel reads only 32 bits of a command.
  for (const unsigned command : {F_SETOWN, F_SETOWN_EX})
    rule(kDeny, SCMP_SYS(fcntl), {{1, SCMP_CMP_MASKED_EQ, UINT32_MAX, command}});
  for (const unsigned command : {FIOSETOWN, SIOCSPGRP})
    rule(kDeny, SCMP_SYS(ioctl), {{1, SCMP_CMP_MASKED_EQ, UINT32_MAX, command}});
  rule(kDeny, SCMP_SYS(prlimit64), {{0, SCMP_CMP_NE, 0}});
  rule(kDeny, SCMP_SYS(clone), {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0}});
  rule(kDeny, SCMP_SYS(tgkill), {{0, SCMP_CMP_NE, static_cast<unsigned>(getpid())}});
  rule.CoverAllThreads();
  return rule.Load();
}

}  // namespace tunesmith
