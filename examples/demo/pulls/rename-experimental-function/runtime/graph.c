#include "command_buffer.h"
#include "runtime.h"

void rt_replay(rt_kernel kernel, int range, void *data, int times) {
  urEnqueueCommandBufferExp(kernel, range, data, times);
}
