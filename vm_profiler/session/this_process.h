#pragma once

#include <atomic>

#include "vm_profiler/base/own_work.h"
#include "vm_profiler/discover/registered_frames.h"
#include "vm_profiler/session/current_session.h"
#include "vm_profiler/session/vmp_contact.h"
#include "vm_profiler/sources/local/local_source.h"
#include "vm_profiler/target/local_target.h"

namespace vmp::internal {

// The one pipeline that the public free functions are a facade over.
struct ThisProcess {
  // It is never destroyed, so that a program may exit while it is being sampled. It is made as the
  // library loads, because a child that was forked while it was half made would wait for ever.
  static ThisProcess& Make() {
    static auto* const instance = [] {
      const hook_support::ScopedOwnWork own_work;
      return new ThisProcess;
    }();
    return *instance;
  }

  // The code map is published only at its first use, because `vmp` takes a published map to mean
  // that a VM is running, and then samples by more invasive means.
  static ThisProcess& Get() {
    ThisProcess& process = Make();
    if (!process.is_published.load(std::memory_order_acquire)) {
      vmp_contact::PublishCodeMap(process.map);
      process.is_published.store(true, std::memory_order_release);
    }
    return process;
  }

  std::atomic<bool> is_published{false};
  LocalTarget target;
  CodeMap map;
  Discovery discovery{target, map};
  RegisteredFrames registered_frames{target, map};
  LocalSource threads{discovery};
  CurrentSession profiler{discovery, threads};
};

// AddMarker, for a wrapper whose own frame is not to show. The stack begins at the frame that has
// the return address `caller`.
void AddMarkerFrom(const Marker& marker, Address caller);

}  // namespace vmp::internal
