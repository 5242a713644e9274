// Gives generated code's rules to the unwinder that C++ exceptions and backtrace() use.
#include <dlfcn.h>

#include <array>
#include <map>
#include <numeric>

#include "codemap/eh_frame/eh_frame_writer.h"
#include "codemap/internal/out_of_memory.h"
#include "codemap/os/fork.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/publish/code_feed.h"

// Both libgcc and LLVM's libunwind define these.
// NOLINTBEGIN(*-reserved-identifier)
extern "C" {
void __register_frame(const void* fde);
void __deregister_frame(const void* fde);
const void* _Unwind_Find_FDE(const void* pc, void* bases);
}
// NOLINTEND(*-reserved-identifier)

namespace vmp {
namespace {

using namespace internal;

constexpr std::string_view kToolName = "exception unwinding";

struct Unwinder {
  bool Knows(Address code) const {
    std::array<void*, 3> bases{};
    return find_fde(code.As<const void>(), &bases) != nullptr;
  }
  // How many bytes from the start of the range it knows.
  size_t KnownSize(AddressRange range) const {
    if (Knows(range.end() - 1)) return range.size;
    size_t low = 0;
    for (size_t high = range.size - 1; low < high;) {
      const size_t middle = std::midpoint(low, high);
      if (Knows(range.start + middle)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  decltype(&__register_frame) register_frame = __register_frame;
  decltype(&__deregister_frame) deregister_frame = __deregister_frame;
  decltype(&_Unwind_Find_FDE) find_fde = _Unwind_Find_FDE;
};

// Exceptions use the unwinder that the program was linked with. glibc's backtrace and
// pthread_cancel always load the shared libgcc, which is a second one if the first is LLVM's or is
// linked statically.
std::vector<Unwinder> FindUnwinders() {
  std::vector<Unwinder> unwinders(1);
  const ScopedLoaderCall loader_call;
  void* const libgcc = dlopen("libgcc_s.so.1", RTLD_NOW);
  if (libgcc == nullptr) {
    dlerror();  // Or the program would find our failure there.
    return unwinders;
  }
  const auto find = [libgcc]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(libgcc, name));
  };
  Unwinder shared;
  find(shared.register_frame, "__register_frame");
  find(shared.deregister_frame, "__deregister_frame");
  find(shared.find_fde, "_Unwind_Find_FDE");
  unwinders.push_back(shared);
  return unwinders;
}

// libgcc reads on from the pointer that it is given to the end of the section, and LLVM's libunwind
// reads a single FDE. A pointer to the only FDE of a section suits both.
class RegisteredFde {
 public:
  RegisteredFde(const Unwinder& unwinder, EhFrameWriter& writer)
      : unwinder_(unwinder),
        fde_offset_(writer.fdes().front().section_offset),
        section_(writer.Finish()) {
    unwinder_.register_frame(&section_[fde_offset_]);
  }
  RegisteredFde(const RegisteredFde&) = delete;
  RegisteredFde& operator=(const RegisteredFde&) = delete;
  ~RegisteredFde() { unwinder_.deregister_frame(&section_[fde_offset_]); }

 private:
  const Unwinder& unwinder_;
  const size_t fde_offset_;
  const std::vector<uint8_t> section_;
};

class SystemUnwinder final : public Tool {
 public:
  SystemUnwinder() : Tool(kToolName, AfterFork::kGoesOn) {}

  Status Publish(const Region& code) override {
    const std::vector<FdeExtent> extents = SplitIntoFdes(code.rules, code.range.size);
    if (extents.empty()) return InvalidArgument("it has no unwind rules");
    for (const FdeExtent extent : extents) {
      for (const Unwinder& unwinder : unwinders_) {
        // Unwind data that is there already may have exception handlers, which ours would hide.
        // This also passes over the second unwinder where that is really the first.
        if (unwinder.Knows(code.range.start + Raw(extent.start))) continue;
        if (Status added = Register(unwinder, code, extent); !added.ok()) return added;
      }
    }
    return {};
  }

  void Withdraw(Address start) override { fdes_.erase(start); }

  // Up to version 12, libgcc searches a list that has the highest address first.
  ~SystemUnwinder() override {
    while (!fdes_.empty()) fdes_.erase(std::prev(fdes_.end()));
  }

 private:
  // In libgcc 14.2, the index keeps boundaries between functions that are gone, and does not find
  // the part of a new function that lies beyond one. Such a function is split at that place.
  Status Register(const Unwinder& unwinder, const Region& code, FdeExtent rest) {
    for (size_t size = rest.size; rest.size > 0;) {
      const AddressRange range{code.range.start + Raw(rest.start), size};
      EhFrameWriter writer;
      if (Status added = writer.Add(code.rules.Slice(rest.start, size), range); !added.ok())
        return added;
      const auto fde = fdes_.emplace(std::piecewise_construct, std::tuple(code.range.start),
                                     std::tie(unwinder, writer));
      const size_t found = unwinder.KnownSize(range);
      if (found == 0) return Error{ErrorCode::kSystem, "the unwinder did not take its rules"};
      if (found < size) {
        fdes_.erase(fde);
        size = found;
      } else {
        rest = {static_cast<CodeOffset>(Raw(rest.start) + size), rest.size - size};
        size = rest.size;
      }
    }
    return {};
  }

  const std::vector<Unwinder> unwinders_ = FindUnwinders();
  std::multimap<Address, RegisteredFde> fdes_;  // By the start of their region.
};

}  // namespace

Status StartExceptionUnwinding() {
  const hook_support::ScopedOwnWork own_work;
  return FailIfOutOfMemory([] { return code_feed::Start(std::make_unique<SystemUnwinder>()); });
}

void StopExceptionUnwinding() { code_feed::Stop(kToolName); }

}  // namespace vmp
