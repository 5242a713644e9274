#pragma once

#include "vm_profiler/discover/module_table.h"
#include "vm_profiler/outside/code/announced_code.h"
#include "vm_profiler/outside/code/embedded_vms.h"
#include "vm_profiler/outside/code/known_interpreters.h"
#include "vm_profiler/outside/code/listed_code.h"
#include "vm_profiler/target/remote_target.h"
#include "vm_profiler/walk/sampled_frame.h"

namespace vmp::internal {

struct WalkedStack {
  bool has_unknown_code() const;
  // For a walk of a copy that lacks the VM's records or chains.
  void MarkScriptFramesMissing();

  std::vector<SampledFrame> frames;  // Leaf first.
  WalkEnd end = WalkEnd::kRoot;
  bool complete = false;
  bool met_new_code = false;  // It is in no region, and no earlier walk has met it.
  size_t stack_bytes = 0;     // How large a copy from the stack pointer up it would take.
};

// All that is known of the code of one program in another process, and the walks that rest on it.
// One thread at a time.
class ProcessCode {
 public:
  using Complain = std::function<void(std::string)>;

  ProcessCode(ProcessId id, MappedFiles& files, Complain complain);

  RemoteTarget& target() { return target_; }
  CodeMap& map() { return map_; }
  ModuleTable& modules() { return modules_; }
  AnnouncedCode& announced() { return announced_; }
  ListedCodeOfProcess& listed() { return listed_; }
  NamelessCode& nameless() { return nameless_; }
  const EmbeddedVms& vms() const { return vms_; }
  RemoteChains& chains() { return chains_; }
  const RemoteChains& chains() const { return chains_; }

  // For the child of a fork.
  void InheritFrom(const ProcessCode& parent, nanoseconds forked_at);
  // Says that the library sends its regions, so that they need not be read from outside.
  void set_library_announces() { library_announces_ = true; }
  bool library_announces() const { return library_announces_; }

  // Call this before walking a sample from that time. It reads whatever is new, which may be slow.
  void PrepareFor(nanoseconds time);
  // Call this before naming the code that walks have met.
  void ReadListings();

  // Says whether an address is on the stack that the walked thread began with.
  using IsThreadsStack = std::function<bool(Address)>;

  // The frames that these return can be described until the next PrepareFor or walk.
  WalkedStack WalkPerfCopy(const Registers& registers, std::span<const uint8_t> stack,
                           const IsThreadsStack& is_threads_stack);
  // If `caller` is not zero, the stack begins at the frame that has that return address.
  WalkedStack WalkAgentCopy(const StackCopy& copy, Address caller);
  // For a thread that is not running.
  WalkedStack WalkInPlace(const Registers& registers, Address thread_pointer,
                          const IsThreadsStack& is_threads_stack);

 private:
  WalkResult WalkWithTracerIfNeeded(const std::function<WalkResult(Tracer*)>& walk);
  WalkResult EndIfOnFiber(const WalkResult& walk, Address sp,
                          const IsThreadsStack& is_threads_stack);
  bool IsNameless(RegionId region);
  void ImportPendingRules(std::span<const Frame> frames);
  WalkedStack Keep(std::span<Frame> frames, WalkEnd end, bool complete);

  const Complain complain_;
  RemoteTarget target_;
  CodeMap map_;
  ModuleTable modules_{target_, map_, ModuleTable::Import::kOnDemand};
  AnnouncedCode announced_{target_, map_};
  ListedCodeOfProcess listed_{target_, announced_};
  NamelessCode nameless_{target_};
  EmbeddedVms vms_{target_, map_};
  RemoteChains chains_{target_};
  KnownInterpreters interpreters_{target_};
  bool library_announces_ = false;

  nanoseconds looked_at_{};  // When the listings and descriptors were last read.
  nanoseconds check_places_at_{};
  bool has_generated_code_ = false;
  std::unordered_map<RegionId, bool> is_nameless_;
  std::vector<Frame> frames_;  // Empty until it is first needed.
};

}  // namespace vmp::internal
