/* Runs the example CNN from raw floats on standard input to raw floats on standard output. */
#include <stdio.h>

#include "model.h"

static float image[3 * 64 * 64];

int main(void) {
  int64_t shape[] = {1, 3, 64, 64};
  DLTensor input = {image, {kDLCPU, 0}, 4, {kDLFloat, 32, 1}, shape, NULL, 0};
  DLTensor output;
  model_session* session = model_create(2);
  if (fread(image, sizeof(image), 1, stdin) != 1 || session == NULL ||
      model_run(session, &input, 1, &output, 1) != 0) {
    fputs(model_last_error(), stderr);
    return 1;
  }
  fwrite(output.data, sizeof(float), output.shape[1], stdout);
  model_destroy(session);
  return 0;
}
