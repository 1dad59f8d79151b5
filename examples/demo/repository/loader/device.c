#include <stdlib.h>
#include <string.h>

#include "ur_api.h"

const char *urDeviceGetBackend(void) {
  const char *selector = getenv("ONEAPI_DEVICE_SELECTOR");
  return selector && strcmp(selector, "cuda:gpu") == 0 ? "cuda" : "level_zero";
}
