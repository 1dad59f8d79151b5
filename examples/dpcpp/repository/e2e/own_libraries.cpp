// Runs a kernel, then checks that the libraries which ran it are the toolchain's own.
// REQUIRES: opencl_dev_kit
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out %{toolchain}

#include <fstream>
#include <iostream>
#include <set>
#include <string>
#include <sycl/sycl.hpp>

static bool is_loaded_only_from(const std::string &root, const std::string &library) {
  std::set<std::string> paths;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);)
    if (line.find("/" + library) != std::string::npos)
      paths.insert(line.substr(line.find('/')));

  for (const std::string &path : paths)
    std::cout << "loaded " << path << "\n";
  if (paths.size() == 1 && paths.begin()->rfind(root + "/", 0) == 0)
    return true;
  std::cout << "expected one " << library << ", under " << root << "\n";
  return false;
}

int main(int argc, char **argv) {
  if (argc != 2)
    return 2;
  sycl::queue queue;
  int *answer = sycl::malloc_shared<int>(1, queue);
  *answer = 0;
  queue.single_task([=] { *answer = 42; }).wait();
  bool is_right = *answer == 42;
  sycl::free(answer, queue);

  for (const char *library : {"libsycl.so", "libur_loader.so", "libintelocl.so"})
    is_right &= is_loaded_only_from(argv[1], library);
  return is_right ? 0 : 1;
}
