#include "measure/child.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmath>
#include <csignal>

#include "measure/test_bench.h"
#include "measure/wire.h"
#include "support/subprocess.h"

namespace tunesmith {

void ServeParent() {
  // A hung candidate must not outlive a killed parent, nor a crashed one leave a core file.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  // A sanitizer's handlers would turn a candidate's crash into an exit.
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) std::signal(fault, SIG_DFL);

  Channel parent((Descriptor(STDIN_FILENO)));
  std::optional<TestBench> bench;
  while (const std::optional<std::string> message = parent.Receive(HUGE_VAL)) {
    const Job job = DecodeJob(*message);
    if (!bench || bench->threads() != job.threads) bench.emplace(job.threads);
    bench->Prepare(job);
    if (!parent.Send("") || !parent.Send(Encode(bench->Measure(job)))) return;
  }
}

}  // namespace tunesmith
