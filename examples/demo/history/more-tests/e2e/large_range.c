// RUN: %{build} -o %t.out
// RUN: %{run} %t.out

#include <runtime.h>

static void note(int index, void *last) { *(int *)last = index; }

int main(void) {
  int last = 0;
  rt_parallel_for(note, 60000000, &last);
  return last == 0;
}
