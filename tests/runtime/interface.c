/* The model maps x to y = 2 * (x with its rows reversed). Its outputs are y, x and y flattened. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

#define SIDE 64
#define EXPECT(condition)                                                            \
  if (!(condition)) {                                                                \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, model_last_error()); \
    exit(1);                                                                         \
  }

static int64_t shape[] = {SIDE, SIDE};

static DLTensor make_input(float* storage, int offset) {
  DLTensor tensor = {storage, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, sizeof(float)};
  for (int i = 0; i < SIDE * SIDE; ++i) storage[i + 1] = (float)(i + offset);
  return tensor;
}

static void expect_values(const DLTensor* tensor, int offset, int factor, int reversed) {
  const float* data = (const float*)((const char*)tensor->data + tensor->byte_offset);
  for (int i = 0; i < SIDE * SIDE; ++i) {
    EXPECT(data[i] == (float)(factor * ((reversed ? i ^ (SIDE - 1) : i) + offset)));
  }
}

static void expect_refusal(model_session* session, DLTensor input, const char* word) {
  DLTensor outputs[3];
  EXPECT(model_run(session, &input, 1, outputs, 3) != 0);
  EXPECT(strstr(model_last_error(), word) != NULL);
}

static void refuses_bad_tensors(model_session* session, DLTensor good) {
  int64_t other_shape[] = {SIDE, SIDE - 1};
  int64_t transposed[] = {1, SIDE};
  DLTensor outputs[3];
  DLTensor bad = good;
  bad.dtype.bits = 64;
  expect_refusal(session, bad, "float64");
  bad = good;
  bad.shape = other_shape;
  expect_refusal(session, bad, "[64, 63]");
  bad = good;
  bad.ndim = 1;
  expect_refusal(session, bad, "[64]");
  bad = good;
  bad.strides = transposed;
  expect_refusal(session, bad, "row-major");
  bad = good;
  bad.data = NULL;
  expect_refusal(session, bad, "no data");
  bad = good;
  bad.device.device_type = kDLCUDA;
  expect_refusal(session, bad, "host memory");
  expect_refusal(NULL, good, "NULL");
  EXPECT(model_run(session, &good, 0, outputs, 3) != 0);
  EXPECT(model_run(session, &good, 1, outputs, 2) != 0);
  EXPECT(model_run(session, NULL, 1, outputs, 3) != 0);
}

static void* runs_a_session_of_its_own(void* argument) {
  const int offset = *(int*)argument;
  float storage[SIDE * SIDE + 1];
  int64_t strides[] = {SIDE, 1};
  DLTensor input = make_input(storage, offset);
  model_session* session = model_create(offset);
  EXPECT(session != NULL && model_last_error()[0] == '\0');
  refuses_bad_tensors(session, input);
  input.strides = strides;

  for (int run = 0; run < 50; ++run) {
    DLTensor outputs[3];
    EXPECT(model_run(session, &input, 1, outputs, 3) == 0);
    EXPECT(outputs[2].ndim == 2 && outputs[2].shape[0] == 1 && outputs[2].shape[1] == SIDE * SIDE);
    for (int i = 0; i < 3; ++i) {
      EXPECT(outputs[i].strides != NULL);
      EXPECT(outputs[i].strides[0] == outputs[i].shape[1] && outputs[i].strides[1] == 1);
    }
    expect_values(&outputs[0], offset, 2, 1);
    expect_values(&outputs[1], offset, 1, 0);
    expect_values(&outputs[2], offset, 2, 1);
    expect_values(&input, offset, 1, 0);

    /* An output goes back in, and the array that holds it takes the results. */
    EXPECT(model_run(session, outputs, 1, outputs, 3) == 0);
    expect_values(&outputs[0], offset, 4, 0);
    expect_values(&outputs[1], offset, 2, 1);
  }
  model_destroy(session);
  return NULL;
}

int main(void) {
  int offsets[] = {0, 1, 2, 7};
  pthread_t threads[4];
  EXPECT(model_create(-1) == NULL && strstr(model_last_error(), "threads") != NULL);
  model_destroy(NULL);
  for (int i = 0; i < 4; ++i)
    pthread_create(&threads[i], NULL, runs_a_session_of_its_own, &offsets[i]);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
  puts("ok");
  return 0;
}
