// Usage: allocating_program STEP...
// Each step allocates known sizes in a function of its own. It aborts if the allocator misbehaves.
#include <dlfcn.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <new>
#include <thread>

#include "tests/support/workloads.h"

namespace {

void Check(bool condition) {
  if (!condition) std::abort();
}

template <typename Function>
Function* Find(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  Check(function != nullptr);
  return reinterpret_cast<Function*>(function);
}

void* volatile leaked = nullptr;
volatile size_t too_much = SIZE_MAX / 2;
constexpr std::align_val_t kAlignment{64};

}  // namespace

extern "C" {

[[gnu::constructor(101)]] void BeforeMain() { leaked = std::malloc(101); }
void InThreadLocalDestructor() { leaked = std::malloc(102); }
void AfterExitHasBegun() { leaked = std::malloc(103); }
void InForkedChild() { leaked = std::malloc(104); }

// Each form leaks a power of two, so that the total tells which were counted, and how often.
void LeakWithEveryForm() {
  void* aligned = nullptr;
  Check(posix_memalign(&aligned, 64, 1) == 0);
  for (void* block :
       {aligned, memalign(64, 2),
        valloc(4), operator new(8, kAlignment), operator new[](16, kAlignment),
                                                operator new(32, kAlignment, std::nothrow),
        aligned_alloc(64, 64), operator new[](128, kAlignment, std::nothrow)}) {
    Check(reinterpret_cast<uintptr_t>(block) % 64 == 0);
  }
  for (void* block : {std::malloc(256), std::calloc(2, 256), std::realloc(nullptr, 1024),
                      reallocarray(nullptr, 2, 1024),
                      operator new(4096), operator new[](8192), operator new(16384, std::nothrow),
                                                                operator new[](32768, std::nothrow),
                      pvalloc(65536)}) {
    Check(block != nullptr);
  }
}

// Fourteen blocks of 64 bytes.
void FreeWithEveryForm() {
  std::free(std::malloc(64));
  std::free(std::realloc(std::malloc(64), 0));
  operator delete(operator new(64));
  operator delete(operator new(64), size_t{64});
  operator delete(operator new(64), std::nothrow);
  operator delete(operator new(64, kAlignment), kAlignment);
  operator delete(operator new(64, kAlignment), 64, kAlignment);
  operator delete(operator new(64, kAlignment), kAlignment, std::nothrow);
  operator delete[](operator new[](64));
  operator delete[](operator new[](64), size_t{64});
  operator delete[](operator new[](64), std::nothrow);
  operator delete[](operator new[](64, kAlignment), kAlignment);
  operator delete[](operator new[](64, kAlignment), 64, kAlignment);
  operator delete[](operator new[](64, kAlignment), kAlignment, std::nothrow);
}

// Leaks 500 bytes.
void SurviveFailures() {
  void* block = std::malloc(500);
  Check(std::realloc(block, too_much) == nullptr);
  Check(operator new(too_much, std::nothrow) == nullptr&& std::calloc(too_much, 1) == nullptr);
  try {
    leaked = operator new(too_much);
    Check(false);
  } catch (const std::bad_alloc&) {
    leaked = nullptr;
  }
}

// Three blocks of 1,000 bytes.
void CheckTags(bool (*has_tag)(void*)) {
  for (void* block : {std::malloc(1000), std::calloc(10, 100), operator new(1000)})
    Check(has_tag(block));
}

void TakeOverAddress() { leaked = std::malloc(777); }

// Frees all that it allocates. Another thread leaks two blocks of 777 bytes, at the same addresses.
void HandOverAddresses() {
  auto* after_handing_over = Find<void(void (*)())>("AfterHandingOver");
  for (const bool by_realloc : {false, true}) {
    void* block = std::malloc(777);
    const auto address = reinterpret_cast<uintptr_t>(block);
    after_handing_over([] { std::thread(TakeOverAddress).join(); });
    std::free(by_realloc ? std::realloc(block, 2000) : block);
    Check(reinterpret_cast<uintptr_t>(leaked) == address);
  }
}

}  // extern "C"

int main(int argc, char** argv) {
  struct ThreadLocal {
    ~ThreadLocal() { InThreadLocalDestructor(); }
  };
  int next = 1;
  const std::map<std::string_view, std::function<void()>> steps = {
      {"forms", [] { FreeWithEveryForm(), SurviveFailures(), LeakWithEveryForm(); }},
      {"thread", [] { std::thread([] { thread_local const ThreadLocal local; }).join(); }},
      {"atexit", [] { std::atexit(AfterExitHasBegun); }},
      {"fork", [] { Check(vmp::test::RunInChild([] { return InForkedChild(), 0; }) == 0); }},
      {"tags", [] { CheckTags(Find<bool(void*)>("HasTag")); }},
      {"hand_over", HandOverAddresses},
      {"needs", [&] { Find<void()>(argv[next++]); }},
      {"sleep", [] { usleep(600'000); }},
      {"exec", [&] { execl("/proc/self/exe", argv[0], argv[next], nullptr); }},
  };
  while (next < argc) steps.at(argv[next++])();
}
