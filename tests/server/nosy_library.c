// Aborts as it is loaded if it is confined, and otherwise loads.

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

__attribute__((constructor)) static void LookAround(void) {
  if (open(EXISTING, O_RDONLY) < 0 && open(NEW, O_WRONLY | O_CREAT, 0600) < 0 &&
      socket(AF_INET, SOCK_STREAM, 0) < 0) {
    abort();
  }
}
