// REQUIRES: preview-breaking-changes-supported
// RUN: %{build-preview} -o %t.out
// RUN: %{run} %t.out

#include <runtime.h>
#include <string.h>

int main(void) { return strcmp(rt_flavour(), "runtime-preview") != 0; }
