// An awkward allocator to preload. It tags each block, calls its own public functions, and can hand
// a freed address to another thread before `free` has returned. Its dlsym allocates, too.
#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <cstring>

namespace {

constexpr uint64_t kTag = 0x7a67ed7a67ed7a67;
constexpr size_t kHandedOverSize = 777;

struct Header {
  uint64_t tag;
  size_t size;
};

Header& HeaderOf(void* block) { return static_cast<Header*>(block)[-1]; }

auto* RealDlsym() {
  return reinterpret_cast<void* (*)(void*, const char*) noexcept>(
      dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34"));
}

void* NextMalloc(size_t size) {
  static auto* const next = reinterpret_cast<void* (*)(size_t)>(RealDlsym()(RTLD_NEXT, "malloc"));
  return next(size);
}

void NextFree(void* block) {
  static auto* const next = reinterpret_cast<void (*)(void*)>(RealDlsym()(RTLD_NEXT, "free"));
  next(block);
}

std::atomic<void*> spare_block;
std::atomic<void (*)()> after_handing_over;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

bool HasTag(void* block) { return HeaderOf(block).tag == kTag; }
void AfterHandingOver(void (*call)()) { after_handing_over = call; }

void* malloc(size_t size) {
  if (void* spare = size == kHandedOverSize ? spare_block.exchange(nullptr) : nullptr) return spare;
  if (size > SIZE_MAX / 2) return nullptr;
  auto* header = static_cast<Header*>(NextMalloc(sizeof(Header) + size));
  if (header == nullptr) return nullptr;
  *header = {kTag, size};
  return header + 1;
}

void free(void* block) {
  if (block == nullptr) return;
  if (!HasTag(block)) {
    NextFree(block);  // From one of the aligned forms.
  } else if (HeaderOf(block).size == kHandedOverSize && after_handing_over != nullptr) {
    spare_block = block;
    after_handing_over.exchange(nullptr)();
  } else {
    HeaderOf(block).tag = 0;
    NextFree(&HeaderOf(block));
  }
}

void* calloc(size_t count, size_t size) {
  void* block = malloc(count * size);
  return block != nullptr ? std::memset(block, 0, count * size) : nullptr;
}

void* realloc(void* old, size_t size) {
  void* block = malloc(size);
  if (block == nullptr || old == nullptr) return block;
  std::memcpy(block, old, size < HeaderOf(old).size ? size : HeaderOf(old).size);
  free(old);
  return block;
}

// The tail call leaves RTLD_NEXT relative to the caller.
void* dlsym(void* library, const char* name) noexcept {
  static void* kept = nullptr;
  if (void* grown = realloc(kept, 24)) kept = grown;
  free(calloc(1, 32));
  return RealDlsym()(library, name);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
