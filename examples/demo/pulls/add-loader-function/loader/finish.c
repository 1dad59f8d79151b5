#include <stdatomic.h>

#include "finish.h"

void urQueueFinish(void) { atomic_thread_fence(memory_order_seq_cst); }
