// Wraps libgcc's and LLVM libunwind's functions for registering unwind data, so that the profiler
// learns of a JIT's code. An agent depends on libgcc, so RTLD_NEXT finds the real functions even in
// a program that would only have loaded libgcc later.
#include <cerrno>
#include <new>
#include <utility>

#include "vm_profiler/agent/agent.h"
#include "vm_profiler/agent/next.h"

namespace {

using vmp::cli::Next;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_in_libgcc = false;

// In libgcc, __register_frame calls __register_frame_info, which calls __register_frame_info_bases,
// and deregistration is similar. A JIT that looks one of them up directly in libgcc bypasses its
// wrapper, and is seen only through those inner calls. All are therefore wrapped, and this guard
// runs `action` only for the outermost wrapped call.
class Outermost {
 public:
  explicit Outermost(const auto& action) : is_outermost_(!std::exchange(is_in_libgcc, true)) {
    if (!is_outermost_) return;
    const int programs_errno = errno;
    try {
      action();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its code stays unknown.
    }
    errno = programs_errno;
  }
  Outermost(const Outermost&) = delete;
  Outermost& operator=(const Outermost&) = delete;
  ~Outermost() { is_in_libgcc = !is_outermost_; }

 private:
  bool is_outermost_;
};

template <typename Function>
auto Register(Next<Function>& next, const void* eh_frame, auto... rest) {
  const Outermost call([eh_frame] { vmp::cli::agent::OnFramesRegistered(eh_frame, eh_frame); });
  return next.get()(eh_frame, rest...);
}

template <typename Function>
auto Deregister(Next<Function>& next, const void* eh_frame) {
  const Outermost call([eh_frame] { vmp::cli::agent::OnFramesDeregistered(eh_frame); });
  return next.get()(eh_frame);
}

// A table is an array of sections that ends in null. It is taken back by its own address.
template <typename Function>
void RegisterTable(Next<Function>& next, const void* table, auto... rest) {
  const Outermost call([table] {
    for (const auto* section = static_cast<const void* const*>(table); *section != nullptr;
         ++section)
      vmp::cli::agent::OnFramesRegistered(*section, table);
  });
  next.get()(table, rest...);
}

// LLVM prefers the __unw functions of its own unwinder if they exist, and ours always do. So where
// that unwinder is not loaded, they have to do their job through libgcc.
// That is decided once, so that data is taken back from the unwinder that was given it.
constinit Next<void(const void*)> next_add_section("__unw_add_dynamic_eh_frame_section");
constinit Next<void(const void*)> next_remove_section("__unw_remove_dynamic_eh_frame_section");

bool HasLlvmUnwinder() {
  static const bool has_it = next_add_section.get() != nullptr;
  return has_it;
}

constinit Next<void(const void*)> next_register_frame("__register_frame");
constinit Next<void(const void*)> next_deregister_frame("__deregister_frame");

}  // namespace

// NOLINTBEGIN(*-reserved-identifier)
extern "C" {

void __register_frame(const void* eh_frame) { Register(next_register_frame, eh_frame); }

void __register_frame_info(const void* eh_frame, void* object) {
  static constinit Next<void(const void*, void*)> next("__register_frame_info");
  Register(next, eh_frame, object);
}

void __register_frame_info_bases(const void* eh_frame, void* object, void* text, void* data) {
  static constinit Next<void(const void*, void*, void*, void*)> next("__register_frame_info_bases");
  Register(next, eh_frame, object, text, data);
}

void __register_frame_table(const void* table) {
  static constinit Next<void(const void*)> next("__register_frame_table");
  RegisterTable(next, table);
}

void __register_frame_info_table(const void* table, void* object) {
  static constinit Next<void(const void*, void*)> next("__register_frame_info_table");
  RegisterTable(next, table, object);
}

void __register_frame_info_table_bases(const void* table, void* object, void* text, void* data) {
  static constinit Next<void(const void*, void*, void*, void*)> next(
      "__register_frame_info_table_bases");
  RegisterTable(next, table, object, text, data);
}

void __unw_add_dynamic_eh_frame_section(const void* eh_frame) {
  Register(HasLlvmUnwinder() ? next_add_section : next_register_frame, eh_frame);
}

void __unw_remove_dynamic_eh_frame_section(const void* eh_frame) {
  Deregister(HasLlvmUnwinder() ? next_remove_section : next_deregister_frame, eh_frame);
}

void __deregister_frame(const void* eh_frame) { Deregister(next_deregister_frame, eh_frame); }

void* __deregister_frame_info(const void* eh_frame) {
  static constinit Next<void*(const void*)> next("__deregister_frame_info");
  return Deregister(next, eh_frame);
}

void* __deregister_frame_info_bases(const void* eh_frame) {
  static constinit Next<void*(const void*)> next("__deregister_frame_info_bases");
  return Deregister(next, eh_frame);
}

}  // extern "C"
// NOLINTEND(*-reserved-identifier)
