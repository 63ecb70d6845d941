// The C interface of a compiled library. The link exports each `tunesmith_runtime_x` as
// `<prefix>_x`.

#include "runtime/last_error.h"
#include "runtime/session.h"

using tunesmith::runtime::Failure;
using tunesmith::runtime::Plan;
using tunesmith::runtime::Session;

extern "C" {

// Defined by the object that holds the model.
[[gnu::visibility("hidden")]] extern const Plan tunesmith_plan;
[[gnu::visibility("hidden")]] extern const char tunesmith_code[];
[[gnu::visibility("hidden")]] extern const char tunesmith_weights[];

const char* tunesmith_runtime_signature() { return tunesmith_plan[tunesmith_plan.signature].data; }

const char* tunesmith_runtime_last_error() { return tunesmith::runtime::LastError(); }

void tunesmith_runtime_reset(Session* session) {
  if (session != nullptr) session->Reset();
}

void tunesmith_runtime_destroy(Session* session) { tunesmith::runtime::Delete(session); }

Session* tunesmith_runtime_create(int threads) {
  auto* session = tunesmith::runtime::New<Session>();
  if (session == nullptr) {
    Failure("out of memory");
    return nullptr;
  }
  if (session->Start({&tunesmith_plan, tunesmith_code, tunesmith_weights}, threads)) return session;
  tunesmith_runtime_destroy(session);
  return nullptr;
}

// The two `internal` functions serve `tune bench --profile`. They are in no header, and may change.
const char* tunesmith_runtime_internal_steps() {
  return tunesmith_plan[tunesmith_plan.step_labels].data;
}

int tunesmith_runtime_internal_profile(Session* session, const DLTensor* inputs, size_t n_inputs,
                                       DLTensor* outputs, size_t n_outputs, double* step_seconds) {
  const bool ran = session != nullptr
                       ? session->Run(inputs, n_inputs, outputs, n_outputs, step_seconds)
                       : Failure("the session is NULL");
  return ran ? 0 : tunesmith::runtime::LastStatus();
}

int tunesmith_runtime_run(Session* session, const DLTensor* inputs, size_t n_inputs,
                          DLTensor* outputs, size_t n_outputs) {
  return tunesmith_runtime_internal_profile(session, inputs, n_inputs, outputs, n_outputs, nullptr);
}

}  // extern "C"
