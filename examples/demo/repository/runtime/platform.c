#include "runtime.h"
#include "ur_api.h"

const char *rt_flavour(void) { return FLAVOUR; }

const char *rt_backend(void) { return urDeviceGetBackend(); }
