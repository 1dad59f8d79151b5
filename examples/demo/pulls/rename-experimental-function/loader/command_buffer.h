#pragma once

#include "ur_api.h"

/* Experimental: launches a recorded kernel several times. */
void urEnqueueCommandBufferExp(ur_kernel_t kernel, int range, void *data, int times);
