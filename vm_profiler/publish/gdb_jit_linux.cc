// Gives GDB and LLDB an ELF file in memory for each region.
#include <dlfcn.h>

#include <map>

#include "codemap/internal/out_of_memory.h"
#include "codemap/os/fork.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/publish/code_feed.h"
#include "vm_profiler/publish/elf_writer.h"
#include "vm_profiler/publish/gdb_interface.h"
#include "vm_profiler/target/local_target.h"

namespace vmp {
namespace {

using namespace internal;

constexpr std::string_view kToolName = "the debugger's view";

// LLDB watches only the first definition of each symbol, in the order of loading. So if the host
// has the interface already, ours would be ignored, and we have to share the host's.
Result<GdbInterface> FindGdbInterface() {
  LocalTarget process;
  GdbInterface found;
  for (LoadedImage& image : process.ListImages().images) {
    process.FindFile(image);
    const auto find = [&image]<typename Pointer>(Pointer& pointer, const char* name,
                                                 SymbolKind kind) {
      if (pointer != nullptr) return;
      const std::optional<Address> address = FindSymbolInMemory(image, name, kind);
      if (!address) return;
      pointer = reinterpret_cast<Pointer>(address->value());
      // A library must stay loaded now. This fails for the program itself, which needs no help.
      const ScopedLoaderCall loader_call;
      if (dlopen(image.path.c_str(), RTLD_LAZY | RTLD_NOLOAD) == nullptr) dlerror();
    };
    find(found.descriptor, kGdbDescriptorSymbol, SymbolKind::kVariable);
    find(found.notify, kGdbNotifySymbol, SymbolKind::kFunction);
    if (found.descriptor != nullptr && found.notify != nullptr) return found;
  }
  return OwnGdbInterface();
}

struct EntryWithElf : GdbEntry {
  explicit EntryWithElf(std::vector<uint8_t> file) : bytes(std::move(file)) {
    elf = bytes.data();
    elf_size = bytes.size();
  }

  const std::vector<uint8_t> bytes;
};

// Our part of a debugger's list of ELF files.
//
// Invariant: our entries lie between two that are empty and are never removed. The host changes its
// own entries under a lock that we cannot take. But it then writes only the outer links of those
// two, and we write only the inner ones. A debugger that follows `next` at any instruction finds a
// whole list.
class GdbList {
 public:
  explicit GdbList(GdbInterface interface) : interface_(interface) {
    first_.next = &last_;
    last_.previous = &first_;
    const std::atomic_ref head(interface_.descriptor->first_entry);
    for (last_.next = head.load(); !head.compare_exchange_weak(last_.next, &first_);) {
    }
    if (last_.next != nullptr) last_.next->previous = &last_;
  }

  void Add(GdbEntry& entry) {
    entry.previous = last_.previous;
    entry.next = &last_;
    std::atomic_ref(entry.previous->next) = &entry;
    last_.previous = &entry;
    Notify(GdbDescriptor::Action::kRegister, entry);
  }

  void Remove(GdbEntry& entry) {
    entry.previous->next = entry.next;
    entry.next->previous = entry.previous;
    Notify(GdbDescriptor::Action::kUnregister, entry);
  }

 private:
  void Notify(GdbDescriptor::Action action, GdbEntry& entry) const {
    interface_.descriptor->action = action;
    interface_.descriptor->changed_entry = &entry;
    interface_.notify();
  }

  const GdbInterface interface_;
  EntryWithElf first_{WriteEmptyElf()};
  EntryWithElf last_{WriteEmptyElf()};
};

// It is made by the first start, under the code feed's lock, and is never destroyed.
constinit std::atomic<GdbList*> list{nullptr};

class GdbJit final : public Tool {
 public:
  explicit GdbJit(GdbInterface interface)
      : Tool(kToolName, AfterFork::kGoesOn), interface_(interface) {}
  ~GdbJit() override {
    for (auto& [start, entry] : entries_) list.load()->Remove(entry);
  }

  Status Begin() override {
    if (list == nullptr) list = new GdbList(interface_);
    return {};
  }

  Status Publish(const Region& code) override {
    Result<std::vector<uint8_t>> elf = WriteElf(code);
    if (!elf.ok()) return elf.error();
    list.load()->Add(entries_.try_emplace(code.range.start, std::move(elf).value()).first->second);
    return {};
  }

  void Withdraw(Address start) override {
    if (const auto entry = entries_.extract(start)) list.load()->Remove(entry.mapped());
  }

 private:
  const GdbInterface interface_;  // Unused if the list has been made already.
  std::map<Address, EntryWithElf> entries_;
};

}  // namespace

Status StartGdbJit() {
  const hook_support::ScopedOwnWork own_work;
  return FailIfOutOfMemory([]() -> Status {
    const Result<GdbInterface> interface = list == nullptr ? FindGdbInterface() : GdbInterface();
    if (!interface.ok()) return interface.error();
    return code_feed::Start(std::make_unique<GdbJit>(interface.value()));
  });
}

void StopGdbJit() { code_feed::Stop(kToolName); }

}  // namespace vmp
