// REQUIRES: cuda_dev_kit, cuda || build-mode
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out

#include <runtime.h>
#include <string.h>

int main(void) { return strcmp(rt_backend(), "cuda") != 0; }
