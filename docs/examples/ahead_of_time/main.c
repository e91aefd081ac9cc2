#include <stdio.h>

#include "axpy.h"

int main(void) {
  float x[] = {1, 2, 3}, y[] = {10, 20, 30};
  if (axpy_default(NULL, y, x, 0.5f, 3) != NAIAD_SUCCESS) return 1;
  printf("%g %g %g\n", y[0], y[1], y[2]);
  return 0;
}
