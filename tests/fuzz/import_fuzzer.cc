// Any file is either a model that passes every verifier, or is refused.

#include "compiler/pipeline.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {  // NOLINT(*-naming)
  using namespace tunesmith;
  static const TemporaryFolder kFolder;
  const Path path = kFolder.path() / "model.onnx";
  WriteFile(path, {data, size});
  try {
    Prepare(ImportModel(path, {}), {});
  } catch (const UserError& error) {
    Check(*error.what() != '\0', "a refusal has no message");
  }
  return 0;
}
