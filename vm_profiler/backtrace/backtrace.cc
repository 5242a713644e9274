// The backtrace for an error message, which may allocate and so can read debug information.
#include "vm_profiler/backtrace.h"

#include <map>

#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/backtrace/from_caller.h"
#include "vm_profiler/backtrace/printer.h"
#include "vm_profiler/images/symbols.h"
#include "vm_profiler/os/interrupts.h"
#include "vm_profiler/os/thread_stacks.h"
#include "vm_profiler/session/this_process.h"

namespace vmp {
namespace internal {
namespace {

// A VM may take a backtrace for each error, and reading an image's symbols is slow.
struct SymbolCache {
  static SymbolCache& Get() {
    static auto* const instance = new SymbolCache;
    return *instance;
  }

  std::map<RegionId, std::unique_ptr<Symbols>> by_image;  // `mutex` guards this.
  SlowWorkMutex mutex{LockRank::kBacktraceSymbols, [this](bool was_held) {
                        if (was_held) Abandon(by_image);
                      }};
};

class StringPrinter final : public BacktracePrinter {
 public:
  using BacktracePrinter::BacktracePrinter;

  std::string text;

 private:
  void Write(std::string_view more) override { text += more; }

  bool PrintNativeFrame(Address /*address*/, const Match& match) override {
    ThisProcess& process = ThisProcess::Make();
    const std::shared_ptr<const Image> image =
        match.region != nullptr ? process.discovery.modules().Find(match.region->id) : nullptr;
    if (image == nullptr) return false;

    SymbolCache& cache = SymbolCache::Get();
    const std::lock_guard lock(cache.mutex);
    if (!cache.by_image.contains(match.region->id)) {
      std::erase_if(cache.by_image, [&](auto& entry) { return !process.map.RangeOf(entry.first); });
      cache.by_image.emplace(match.region->id, OpenSymbols(image->loaded().path, image));
    }
    const uint64_t file_address = image->FileAddress(match.offset);
    const std::vector<SourceFrame> frames =
        cache.by_image[match.region->id]->Describe(file_address);
    for (size_t i = frames.size(); i-- > 0;) {
      const auto& [function, position] = frames[i];
      PrintLine(i > 0 ? Line{function.name, function.file, position.line, "inlined"}
                      : Line{function.name, function.file, position.line, "",
                             FileName(image->loaded().path), file_address});
    }
    return true;
  }
};

// A child that was forked while the cache was half made would wait for it for ever.
[[gnu::constructor(104)]] void OnLoad() {
  const hook_support::ScopedOwnWork own_work;
  SkipIfOutOfMemory([] { SymbolCache::Get(); });
}

}  // namespace

[[gnu::noinline]] std::string BacktraceFrom(Address caller) {
  constexpr size_t kMostFrames = size_t{1} << 20;
  const hook_support::ScopedOwnWork own_work;
  ThisProcess& process = ThisProcess::Make();
  process.discovery.modules().Refresh();
  // Only the pages that the walk fills take memory.
  const Mapping buffer = Mapping::TryAnonymous(kMostFrames * sizeof(Frame));
  if (buffer.bytes().empty()) throw std::bad_alloc();

  Context context;
  ReadContextOfThisFrame(context);
  context.signal_stack = ThisThreadSignalStack();
  const CodeMap::Reader pin(process.map);
  const BacktraceCode code{CodeMapAccess::Of(pin)};
  const OwnWalk walk =
      WalkForBacktrace(code, context, ThisThreadStacksWithoutLocks(),
                       {reinterpret_cast<Frame*>(buffer.bytes().data()), kMostFrames});
  StringPrinter printer(code);
  printer.Print(FromCaller(walk, caller, kMostFrames));
  return std::move(printer.text);
}

}  // namespace internal

[[gnu::noinline]] std::string Backtrace() {
  return internal::BacktraceFrom(cpu::StripSignature(Address::Of(__builtin_return_address(0))));
}

}  // namespace vmp
