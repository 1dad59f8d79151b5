/* The loader stands between the runtime and a device. Its devices are simulated on the CPU. */
#pragma once

typedef void (*ur_kernel_t)(int index, void *data);

/* The backend of the selected device, such as "cuda". */
const char *urDeviceGetBackend(void);

void urEnqueueKernelLaunch(ur_kernel_t kernel, int range, void *data);
