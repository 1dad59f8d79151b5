// REQUIRES: preview-breaking-changes-supported
// RUN: %{build} -fpreview-breaking-changes -o %t.out
// RUN: %{run} %t.out

#include <sycl/sycl.hpp>

int main() {
  constexpr int size = 256;
  sycl::queue queue;
  int *values = sycl::malloc_shared<int>(size, queue);
  for (int i = 0; i < size; i++)
    values[i] = i;
  queue.parallel_for(sycl::range<1>(size), [=](sycl::id<1> i) { values[i] += size - static_cast<int>(i); }).wait();

  int wrong = 0;
  for (int i = 0; i < size; i++)
    wrong += values[i] != size;
  sycl::free(values, queue);
  return wrong == 0 ? 0 : 1;
}
