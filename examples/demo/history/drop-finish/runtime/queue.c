#include "runtime.h"
#include "ur_api.h"

void rt_parallel_for(rt_kernel kernel, int range, void *data) { urEnqueueKernelLaunch(kernel, range, data); }
