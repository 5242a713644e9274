#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "vm_profiler/os/file_descriptor.h"

namespace vmp::cli {

// A small process in `vmp`'s process group, which does two things that `vmp` cannot do for itself.
//
// A signal does not say whether it was sent to a process or to its group. One that the witness has
// had too was sent to the group. And while `vmp` is stopped along with the program, the witness
// wakes it if the program alone is continued.
//
// The witness is no child of `vmp`'s, and exits when this is destroyed.
class SignalWitness {
 public:
  // Call it with the signals blocked, with one thread, and before becoming a subreaper. If no
  // process can be started, the result knows nothing.
  static SignalWitness Start();
  SignalWitness() = default;

  // Call it once for each signal that this process takes. It is empty if there is no telling.
  std::optional<bool> HasAlsoHad(int signal);
  // The first holds until the second is called.
  void WakeUsWhenContinued(pid_t program);
  void NoteAwake();

  pid_t process() const { return process_; }

 private:
  std::optional<bool> TakeIfPending(int signal);

  internal::FileDescriptor socket_;
  pid_t process_ = 0;
  uint32_t requests_made_ = 0;
};

}  // namespace vmp::cli
