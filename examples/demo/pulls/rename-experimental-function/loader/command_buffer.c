#include "command_buffer.h"

void urEnqueueCommandBufferExp(ur_kernel_t kernel, int range, void *data, int times) {
  while (times-- > 0)
    urEnqueueKernelLaunch(kernel, range, data);
}
