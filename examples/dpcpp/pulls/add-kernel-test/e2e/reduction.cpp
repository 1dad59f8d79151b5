// RUN: %{build} -o %t.out
// RUN: %{run} %t.out

#include <sycl/sycl.hpp>

int main() {
  sycl::queue queue;
  int *sum = sycl::malloc_shared<int>(1, queue);
  *sum = 0;
  auto add_index = [](sycl::id<1> index, auto &total) { total += static_cast<int>(index); };
  queue.parallel_for(sycl::range<1>(100), sycl::reduction(sum, sycl::plus<>()), add_index).wait();
  bool is_right = *sum == 4950;
  sycl::free(sum, queue);
  return is_right ? 0 : 1;
}
