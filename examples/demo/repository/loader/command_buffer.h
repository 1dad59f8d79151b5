#pragma once

#include "ur_api.h"

/* Experimental: launches a recorded kernel several times. */
void urCommandBufferEnqueueExp(ur_kernel_t kernel, int range, void *data, int times);
