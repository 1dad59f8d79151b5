// REQUIRES: level_zero_dev_kit, level_zero || build-mode
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out

#include <runtime.h>
#include <string.h>

int main(void) { return strcmp(rt_backend(), "level_zero") != 0; }
