// On pvc this stands in for a race: its first try fails, and lit's second passes.
// ALLOW_RETRIES: 1
// RUN: %{build} -o %t.out
// RUN: %if level_zero %{ sh -c 'test -e $0 || ! touch $0' %t.tried %}
// RUN: %{run} %t.out

#include <runtime.h>

static void count(int index, void *total) { __atomic_fetch_add((int *)total, index == 0, __ATOMIC_RELAXED); }

int main(void) {
  int total = 0;
  rt_parallel_for(count, 10, &total);
  return total != 1;
}
