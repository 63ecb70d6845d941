// Runs a model of three floats with the manual's function, and with nothing left to ONNX Runtime.

#include <stdio.h>

#include "manual.h"

static const OrtApi* api;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env;
  OrtSessionOptions* options;
  OrtSession* session;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "application", &env));
  check(api->CreateSessionOptions(&options));
  check(api->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
  check(use_tunesmith(api, env, options, argv[1]));
  check(api->CreateSession(env, argv[2], options, &session));

  float x[] = {1, 2, 3};
  const int64_t shape[] = {3};
  OrtMemoryInfo* memory;
  OrtValue* input;
  OrtValue* output = NULL;
  float* y;
  check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
  check(api->CreateTensorWithDataAsOrtValue(memory, x, sizeof(x), shape, 1,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(api->Run(session, NULL, (const char*[]){"x"}, (const OrtValue*[]){input}, 1,
                 (const char*[]){"y"}, 1, &output));
  check(api->GetTensorMutableData(output, (void**)&y));
  printf("%g %g %g\n", y[0], y[1], y[2]);

  api->ReleaseValue(output);
  api->ReleaseValue(input);
  api->ReleaseMemoryInfo(memory);
  api->ReleaseSession(session);
  api->ReleaseSessionOptions(options);
  check(api->UnregisterExecutionProviderLibrary(env, "tunesmith"));
  api->ReleaseEnv(env);
  return 0;
}
