// RUN: %{build} -o %t.out
// RUN: %{run} %t.out

#include <runtime.h>

#include "Inputs/sum.h"

int main(void) {
  int sum = 0;
  rt_replay(add_index, 4, &sum, 3);
  return sum != 18;
}
