// The images of this process. The loader tells us of each load and unload, so nothing here ever
// waits for its lock once the library has been loaded.
#include <algorithm>

#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/base/locks.h"
#include "vm_profiler/os/threads_windows.h"
#include "vm_profiler/target/local_target.h"
#include "vm_profiler/target/process_windows.h"

namespace vmp::internal {
namespace {

// What LdrRegisterDllNotification passes. No header declares it.
struct Notification {
  struct Text {
    uint16_t bytes, room;
    const wchar_t* data;
  };
  static constexpr ULONG kLoaded = 1;

  ULONG flags;
  const Text* path;
  const Text* name;
  HMODULE module;
};
using Notify = void(ULONG reason, const Notification*, void* context);

class LoadedImages {
 public:
  // It is never destroyed, since the loader goes on calling it.
  static LoadedImages& Get() {
    static auto* const instance = new LoadedImages;
    return *instance;
  }

  LoaderCounts counts() {
    const std::lock_guard lock(mutex_);
    return counts_;
  }

  ImageList List() {
    const std::lock_guard lock(mutex_);
    return {counts_, MonotonicTime(), images_};
  }

 private:
  // The notifications begin first, so that no load falls between them and the list.
  LoadedImages() {
    PinThisLibrary();
    void* cookie = nullptr;
    FindInNtdll<LONG(ULONG, Notify*, void*, void**)>("LdrRegisterDllNotification")(0, OnChange,
                                                                                   this, &cookie);
    std::optional<std::vector<HMODULE>> modules;
    for (int tries = 0; tries < 100 && !modules; ++tries)
      modules = ListModules(GetCurrentProcess());
    for (HMODULE module : modules.value_or(std::vector<HMODULE>())) {
      HMODULE held = nullptr;
      if (GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                             reinterpret_cast<const wchar_t*>(module), &held) == 0)
        continue;
      std::wstring path(UNICODE_STRING_MAX_CHARS + 1, L'\0');
      path.resize(GetModuleFileNameW(held, path.data(), UNICODE_STRING_MAX_CHARS));
      Add(held, path);
      FreeLibrary(held);
    }
  }

  static void OnChange(ULONG reason, const Notification* change, void* context) {
    const ScopedLastError keep;
    auto& self = *static_cast<LoadedImages*>(context);
    if (reason != Notification::kLoaded) {
      self.Remove(change->module);
      return;
    }
    SkipIfOutOfMemory([&] {
      self.Add(change->module, {change->path->data, change->path->bytes / sizeof(wchar_t)});
    });
  }

  void Add(HMODULE module, std::wstring_view path) {
    std::optional<LoadedImage> image = DescribeImage(SteadyMemory(), module, PlainPath(path));
    const std::lock_guard lock(mutex_);
    if (!image || std::ranges::count(images_, image->bias, &LoadedImage::bias) > 0) return;
    images_.push_back(std::move(*image));
    ++counts_.loads;
  }

  void Remove(HMODULE module) {
    // As the process ends, the other threads are gone, and with them perhaps the mutex's holder.
    if (is_process_ending_() != 0) return;
    const std::lock_guard lock(mutex_);
    counts_.unloads += std::erase_if(
        images_, [module](const LoadedImage& image) { return image.bias == Address::Of(module); });
  }

  BOOLEAN (*const is_process_ending_)() = FindInNtdll<BOOLEAN()>("RtlDllShutdownInProgress");
  QuickMutex mutex_{LockRank::kLoadedImages};  // Guards the rest.
  LoaderCounts counts_;
  std::vector<LoadedImage> images_;
};

[[gnu::constructor(102)]] void OnLoad() {
  SkipIfOutOfMemory([] { LoadedImages::Get(); });
}

}  // namespace

LoaderCounts LocalTarget::CountLoads() { return LoadedImages::Get().counts(); }
ImageList LocalTarget::ListImages() { return LoadedImages::Get().List(); }

}  // namespace vmp::internal
