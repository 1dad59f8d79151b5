#pragma once

/* Waits until the results of all launches are visible to the host. */
void urQueueFinish(void);
