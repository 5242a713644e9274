// Wraps libgcc's functions for registering unwind data, so that the profiler learns of a JIT's
// code. An agent depends on libgcc, so RTLD_NEXT finds the real functions even in a
// program that would only have loaded libgcc later.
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
  const Outermost call([eh_frame] { vmp::cli::agent::OnFramesRegistered(eh_frame); });
  return next.get()(eh_frame, rest...);
}

template <typename Function>
auto Deregister(Next<Function>& next, const void* eh_frame) {
  const Outermost call([eh_frame] { vmp::cli::agent::OnFramesDeregistered(eh_frame); });
  return next.get()(eh_frame);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

void __register_frame(const void* eh_frame) {
  static constinit Next<void(const void*)> next("__register_frame");
  Register(next, eh_frame);
}

void __register_frame_info(const void* eh_frame, void* object) {
  static constinit Next<void(const void*, void*)> next("__register_frame_info");
  Register(next, eh_frame, object);
}

void __register_frame_info_bases(const void* eh_frame, void* object, void* text, void* data) {
  static constinit Next<void(const void*, void*, void*, void*)> next("__register_frame_info_bases");
  Register(next, eh_frame, object, text, data);
}

void __deregister_frame(const void* eh_frame) {
  static constinit Next<void(const void*)> next("__deregister_frame");
  Deregister(next, eh_frame);
}

void* __deregister_frame_info(const void* eh_frame) {
  static constinit Next<void*(const void*)> next("__deregister_frame_info");
  return Deregister(next, eh_frame);
}

void* __deregister_frame_info_bases(const void* eh_frame) {
  static constinit Next<void*(const void*)> next("__deregister_frame_info_bases");
  return Deregister(next, eh_frame);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
