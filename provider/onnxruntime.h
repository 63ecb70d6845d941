#pragma once

// The provider links no ONNX Runtime. The one that loads it hands over its functions.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include "support/error.h"

namespace tunesmith::provider {

constexpr char kName[] = "TunesmithExecutionProvider";

// Releases of ONNX Runtime, by the N of 1.N.
constexpr int kOldestRelease = 23;
constexpr int kTellsRanks = 24;        // Before it, an unknown rank looks like that of a scalar.
constexpr int kFusesControlFlow = 27;  // Before it, a fused node loses what its graphs read.

// No exception may reach ONNX Runtime, which calls through C.
template <typename Action>
OrtStatus* Guarded(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const UserError& error) {
    const bool is_input = error.status() == Status::kUsage || error.status() == Status::kRefused;
    return Ort::GetApi().CreateStatus(is_input ? ORT_INVALID_ARGUMENT : ORT_FAIL, error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

}  // namespace tunesmith::provider
