#include <CL/cl.h>

int main() {
  cl_uint platforms = 0;
  return clGetPlatformIDs(0, nullptr, &platforms);
}
