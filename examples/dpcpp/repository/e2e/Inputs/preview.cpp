#ifndef __INTEL_PREVIEW_BREAKING_CHANGES
#error "the compiler has no preview mode"
#endif

// Declared here, since the SYCL headers take seconds to compile. Using it makes the linker keep the runtime.
namespace sycl {
inline namespace _V1 {
class device;
int default_selector_v(const device &);
} // namespace _V1
} // namespace sycl

int (*volatile selector)(const sycl::device &) = sycl::default_selector_v;

int main() { return selector == nullptr; }
