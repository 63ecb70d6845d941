/* Calls the compiled example from C:
 *
 *   tune compile examples/small_cnn/model.onnx -o out/small_cnn.so
 *   cc examples/small_cnn/classify.c -Iout out/small_cnn.so -o out/classify && out/classify
 */
#include <stdio.h>

#include "small_cnn.h"

static float image[3][64][64];

int main(void) {
  int64_t shape[] = {1, 3, 64, 64};
  DLTensor input = {
      .data = image, .device = {kDLCPU, 0}, .ndim = 4, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  DLTensor output;

  model_session* session = model_create(0);
  if (session == NULL || model_run(session, &input, 1, &output, 1) != 0) {
    fprintf(stderr, "%s\n", model_last_error());
    return 1;
  }
  for (int64_t i = 0; i < output.shape[1]; ++i) {
    printf("class %d: %f\n", (int)i, ((const float*)output.data)[i]);
  }
  model_destroy(session);
  return 0;
}
