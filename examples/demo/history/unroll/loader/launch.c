#include <string.h>

#include "ur_api.h"

void urEnqueueKernelLaunch(ur_kernel_t kernel, int range, void *data) {
  /* The demo's regression: whole groups of four leave out the rest of the range. */
  int end = strcmp(urDeviceGetBackend(), "level_zero") == 0 ? range / 4 * 4 : range;
  for (int index = 0; index < end; index++)
    kernel(index, data);
}
