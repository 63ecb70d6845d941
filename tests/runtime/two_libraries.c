/* Prints what each of three models makes of 10. The third has the same prefix as the first. */
#include <dlfcn.h>
#include <stdio.h>

#include "one.h"
#include "two.h"

int main(void) {
  float ten = 10;
  int64_t shape[] = {1};
  DLTensor input = {&ten, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0};
  DLTensor outputs[3];
  void* third = dlopen("./three.so", RTLD_NOW);
  one_session* (*create)(int) = dlsym(third, "one_create");
  int (*run)(one_session*, const DLTensor*, size_t, DLTensor*, size_t) = dlsym(third, "one_run");
  if (one_run(one_create(0), &input, 1, &outputs[0], 1) != 0 ||
      two_run(two_create(0), &input, 1, &outputs[1], 1) != 0 ||
      run(create(0), &input, 1, &outputs[2], 1) != 0) {
    return 1;
  }
  printf("%g %g %g\n", *(float*)outputs[0].data, *(float*)outputs[1].data,
         *(float*)outputs[2].data);
  return 0;
}
