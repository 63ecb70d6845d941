// Goes in front of NVRTC. It knows only sm_90, and reports that every kernel spills.

#include <string.h>

static const char kLog[] = "8 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads\n";

int nvrtcGetProgramLogSize(void* program, size_t* size) {
  (void)program;
  *size = sizeof(kLog);
  return 0;
}

int nvrtcGetProgramLog(void* program, char* log) {
  (void)program;
  memcpy(log, kLog, sizeof(kLog));
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = 1;
  return 0;
}

int nvrtcGetSupportedArchs(int* list) {
  *list = 90;
  return 0;
}
