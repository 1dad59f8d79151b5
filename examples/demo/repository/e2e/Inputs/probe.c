#include <runtime.h>

int main(void) { return rt_backend() == 0; }
