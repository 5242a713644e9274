#pragma once

#include <memory>

#include "vm_profiler/os/mapping.h"
#include "vm_profiler/trace/return_search.h"

namespace vmp::internal {

// Finds rules for code that has none, from its instructions and the sample that met it, and keeps
// what it has learnt. docs/other_jits.md explains the method.
//
// Once it has been made, it allocates nothing, and is async-signal-safe if `process` is. One thread
// at a time.
class Tracer final : public RuleFinder {
 public:
  // Whether the walked thread is stopped, or has run on and may have replaced its code.
  enum class Samples : uint8_t { kLive, kPast };
  struct Unmap {
    void operator()(Tracer* tracer) const;
  };
  using Owner = std::unique_ptr<Tracer, Unmap>;

  // It takes some megabytes of address space, and touches them as it needs to. Returns null if
  // there is no memory. This does not call malloc.
  static Owner Create(const MemoryReader& process, Samples samples);

  // Call code().Expire() before walking a sample that is newer than the last such call.
  CodeReader& code() { return code_; }

  const UnwindRule* FindRule(FrameProbe& frame) override;
  bool FollowsACall(Address address) override;

  // Whether it follows a call, or is in code all the same, as one is that an interpreter pushes.
  bool IsReturnAddress(Address address) {
    return FollowsACall(address) || code_.LooksLikeCode(address);
  }
  // Whether the code shows itself to be a function, by returning with the stack as it found it.
  bool IsEnteredByCall(Address entry) { return entries_.ReturnsAsItBegan(entry); }
  // Returns the start of the function that holds `pc`, if a prologue or the call before
  // `return_address` shows it. That may be zero.
  std::optional<Address> FindEntry(Address pc, Address return_address);

 private:
  struct Learnt {
    Address pc;
    bool is_interrupted = false;
    // The walks in a row for which a search has found nothing.
    uint32_t failures = 0;
    // The generation in which the code was found to have changed its rule.
    uint64_t changed_in = 0;
    uint64_t fingerprint = 0;
    std::optional<TracedRule> traced;
  };
  // Only the entries that `is_learnt_` marks are initialized, so that the rest take no memory.
  union LearntOrNot {
    LearntOrNot() {}  // NOLINT(modernize-use-equals-default): that would delete it.

    Learnt learnt;
  };
  struct ReturnSite {
    Address address;
    uint64_t generation = 0;
    bool follows_a_call = false;
  };
  static constexpr size_t kMostLearnt = 8192;

  Tracer(const MemoryReader& process, Samples samples) : samples_(samples), code_(process) {}

  Learnt& EntryFor(const FrameProbe& frame);
  uint64_t FingerprintOf(const Learnt& learnt);
  bool StillHolds(const UnwindRule& rule, FrameProbe& frame);
  std::optional<TracedRule> Search(FrameProbe& frame);
  std::optional<TracedRule> SearchFromPrologue(FrameProbe& frame);
  std::optional<TracedRule> ProveFrameRecord(FrameProbe& frame);

  const Samples samples_;
  CodeReader code_;
  EntrySearch entries_{code_};
  ReturnSearch returns_{code_, entries_};
  std::array<bool, kMostLearnt> is_learnt_{};
  std::array<LearntOrNot, kMostLearnt> learnt_;
  std::array<ReturnSite, 1024> return_sites_;
};

}  // namespace vmp::internal
