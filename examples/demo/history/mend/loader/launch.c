#include "ur_api.h"

void urEnqueueKernelLaunch(ur_kernel_t kernel, int range, void *data) {
  for (int index = 0; index < range; index++)
    kernel(index, data);
}
