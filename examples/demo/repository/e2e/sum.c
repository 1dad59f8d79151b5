// RUN: %{build} -o %t.out
// RUN: %{run} %t.out

#include <runtime.h>

#include "Inputs/sum.h"

int main(void) {
  int sum = 0;
  rt_parallel_for(add_index, 10, &sum);
  return sum != 45;
}
