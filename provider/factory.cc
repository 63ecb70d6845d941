// The two functions that the library exports, and the factory that they make.

#include <algorithm>
#include <cstdio>

#include "provider/provider.h"

namespace tunesmith::provider {
namespace {

class Factory : public OrtEpFactory {
 public:
  explicit Factory(int release) : OrtEpFactory{}, release_(release) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory*) noexcept { return +kName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return +"Tunesmith"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return +TUNESMITH_VERSION; };
    GetSupportedDevices = OfferCpu;
    CreateEp = Create;
    ReleaseEp = [](OrtEpFactory*, OrtEp* ep) noexcept { delete static_cast<Provider*>(ep); };

    // Its tensors are in ONNX Runtime's own memory.
    CreateAllocator = [](auto, auto, auto, OrtAllocator** none) noexcept { return Nothing(none); };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](auto, OrtDataTransferImpl** none) noexcept { return Nothing(none); };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

 private:
  template <typename T>
  static OrtStatus* Nothing(T** result) {
    *result = nullptr;
    return nullptr;
  }

  static OrtStatus* OfferCpu(OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                             size_t count, OrtEpDevice** offers, size_t room,
                             size_t* offered) noexcept {
    const auto* cpu = std::find_if(devices, devices + count, [](const OrtHardwareDevice* device) {
      return Ort::GetApi().HardwareDevice_Type(device) == OrtHardwareDeviceType_CPU;
    });
    *offered = cpu != devices + count && room > 0 ? 1 : 0;
    return *offered == 0 ? nullptr
                         : Ort::GetEpApi().CreateEpDevice(self, *cpu, nullptr, nullptr, offers);
  }

  static OrtStatus* Create(OrtEpFactory* self, const OrtHardwareDevice* const* /*devices*/,
                           const OrtKeyValuePairs* const* /*metadata*/, size_t /*count*/,
                           const OrtSessionOptions* options, const OrtLogger* logger,
                           OrtEp** ep) noexcept {
    return Guarded([&] {
      *ep = new Provider(ReadOptions(*options), *logger, static_cast<Factory*>(self)->release_);
    });
  }

  int release_;
};

OrtStatus* MakeFactory(const OrtApiBase& base, OrtEpFactory** factories, size_t room,
                       size_t& count) {
  int release = 0;
  std::sscanf(base.GetVersionString(), "1.%d", &release);
  Ort::InitApi(base.GetApi(std::clamp<int>(release, 1, ORT_API_VERSION)));
  count = 0;
  return Guarded([&] {
    if (release < kOldestRelease) {
      Fail(Status::kUnavailable, "Tunesmith's provider needs ONNX Runtime 1.{} or later, not {}",
           kOldestRelease, base.GetVersionString());
    }
    if (room > 0) factories[count++] = new Factory(release);
  });
}

}  // namespace
}  // namespace tunesmith::provider

extern "C" {

OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                             const OrtLogger* /*logger*/, OrtEpFactory** factories, size_t room,
                             size_t* count) {
  return tunesmith::provider::MakeFactory(*base, factories, room, *count);
}

OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<tunesmith::provider::Factory*>(factory);
  return nullptr;
}

}  // extern "C"
