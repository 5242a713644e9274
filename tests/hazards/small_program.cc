// Built once under AddressSanitizer, and once with a new and a delete of its own.
#include <cstdio>
#include <cstdlib>
#include <new>

#ifdef OWN_OPERATORS
// The header keeps free from ever seeing the address that new gave out.
void* operator new(size_t size) { return static_cast<char*>(std::malloc(size + 16)) + 16; }
void operator delete(void* block) noexcept {
  if (block != nullptr) std::free(static_cast<char*>(block) - 16);
}
#endif

int main() {
  operator delete(operator new(5000, std::nothrow));
  operator delete(operator new(8), size_t{8});
  operator delete[](operator new[](8));
  const char* leaked = new char[1000];
  std::puts("done");
  return leaked != nullptr ? 0 : 1;  // NOLINT(*NewDeleteLeaks)
}
