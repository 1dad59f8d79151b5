#pragma once

typedef void (*rt_kernel)(int index, void *data);

/* "runtime" or "runtime-preview". */
const char *rt_flavour(void);

/* The backend of the device that ONEAPI_DEVICE_SELECTOR names. */
const char *rt_backend(void);

/* Runs the kernel for each index below range. */
void rt_parallel_for(rt_kernel kernel, int range, void *data);

/* The same, several times over. */
void rt_replay(rt_kernel kernel, int range, void *data, int times);
