/* The model gives all the columns that it has seen, in two rows. Its cache is its second input and
 * output, unless the session keeps it. */
#include <stdio.h>
#include <string.h>

#include "model.h"

static int converses(model_session* session, size_t ports, int start) {
  int64_t one[] = {2, 1};
  int64_t none[] = {2, 0};
  float column[2];
  DLTensor inputs[] = {{column, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, one, NULL, 0},
                       {NULL, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, none, NULL, 0}};
  DLTensor outputs[2];
  for (int length = 1; length <= 1500; ++length) {
    column[0] = (float)(start + length);
    column[1] = -column[0];
    /* A call that fails leaves the last outputs fit for the next. */
    one[0] = 3;
    if (model_run(session, inputs, ports, outputs, ports) == 0) return 0;
    one[0] = 2;
    if (model_run(session, inputs, ports, outputs, ports) != 0 || outputs[0].shape[1] != length)
      return 0;
    const float* seen = (const float*)outputs[0].data;
    for (int i = 0; i < length; ++i) {
      if (seen[i] != (float)(start + i + 1) || seen[length + i] != -seen[i]) return 0;
    }
    inputs[1] = outputs[ports - 1];
  }
  return 1;
}

int main(void) {
  const size_t ports = strstr(model_signature(), "\"cache\":[\"past\"]") != NULL ? 1 : 2;
  model_session* session = model_create(1);
  int right = converses(session, ports, 0);
  model_reset(session);
  model_reset(NULL);
  right = right && converses(session, ports, 7);
  puts(right ? "ok" : model_last_error());
  model_destroy(session);
  return 0;
}
