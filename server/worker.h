#pragma once

#include <functional>
#include <memory>

#include "measure/measurer.h"
#include "proto/connection.h"

namespace tunesmith {

// Makes what measures on the worker's device. It has to call `pulse` while it waits, and to drop
// its job if that throws.
using MakeMeasurer = std::function<std::unique_ptr<Measurer>(const Pulse& pulse)>;

// Takes a server's jobs, one at a time, and reconnects when it has to. Once `should_stop` holds, it
// finishes the job in hand and returns.
void Work(const ServerAccess& access, const WorkerIdentity& identity,
          const MakeMeasurer& make_measurer, const std::function<bool()>& should_stop,
          const Connection::Notify& log);

}  // namespace tunesmith
