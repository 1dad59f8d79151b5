// RUN: %{build} -o %t.out
// RUN: %{run} %t.out

#include <runtime.h>

static void mark(int index, void *ran) { *(int *)ran = index + 1; }

int main(void) {
  int ran = 0;
  rt_parallel_for(mark, 0, &ran);
  return ran;
}
