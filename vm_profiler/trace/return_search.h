#pragma once

#include "vm_profiler/trace/entry_search.h"
#include "vm_profiler/trace/traced_rule.h"

namespace vmp::internal {

// Follows code forward from a frame's instruction, to where it returns or reaches code that has a
// rule. It does not evaluate branches: whichever way they go, the frame has to return to the same
// caller, so any path will do.
//
// A path may still mislead, as when a call on it never returns. So the path that assumes least is
// followed first, and each rule is checked against the sample's stack. It allocates nothing, and is
// async-signal-safe if its reader is. One thread at a time.
class ReturnSearch {
 public:
  struct Findings {
    // Its return address is in code. Some interpreters push one by hand, so it need not follow a
    // call.
    std::optional<TracedRule> checked;
    // The rest are for when there is none of that kind.
    std::optional<TracedRule> beyond_copy;  // The stack copy does not have its return address.
    std::optional<TracedRule> tail_call;    // It takes a jump to who knows where for a tail call.
  };

  ReturnSearch(CodeReader& code, EntrySearch& callees) : code_(code), callees_(callees) {}

  // The result is good until the next call.
  const Findings& Run(FrameProbe& sample);
  // Whether the process's generated code has mostly been seen to pop arguments as it returns.
  bool callees_pop() const { return votes_for_popping_ > 0; }

 private:
  struct Path {
    enum class Start : uint8_t {
      kJump,       // `pc` may have a rule.
      kNext,       // It comes from the instruction before.
      kAfterCall,  // The call to `other` is yet to be applied. That is zero if it is not known.
      kTable,      // It jumps to the entry at `pc`, in the table that begins at `other`.
    };

    TracedFrame frame;
    Address pc;
    Address other;
    Start start = Start::kNext;
    uint32_t assumptions = 0;
    // The arguments for the next call. None until the path has seen where they begin.
    std::optional<int32_t> pushed_bytes;
  };
  static constexpr size_t kMostPaths = 192;

  void Search();
  void Add(const Path& from, Address pc, Path::Start start, uint32_t more_assumptions = 0,
           Address other = {});
  Path TakeSurest();
  bool Begin(Path& path);
  bool BeginInTable(Path& path);
  bool BeginAfterCall(Path& path);
  std::optional<int32_t> BytesPoppedBy(Address callee, bool has_arguments);
  void Follow(Path& path);
  void FollowReturn(Path& path, const machine::FullInstruction& in);
  void FollowJump(Path& path, const TracedValue& target);
  bool IsReturnInDisguise(const Path& path, const TracedValue& target);
  bool ConsiderShuffle(Path path);
  void ConsiderTailCall(Path path);
  void Consider(const Path& path, const TracedValue& return_address);

  CodeReader& code_;
  EntrySearch& callees_;
  FrameProbe* sample_ = nullptr;
  Findings findings_;
  int64_t votes_for_popping_ = 0;
  bool callees_pop_ = false;  // What this search assumes of a callee that it cannot see.
  bool has_assumed_pops_ = false;
  struct {
    Address return_slot;  // Zero for a register.
    uint32_t assumptions = 0;
  } best_;  // Of the checked rule.
  int instructions_left_ = 0;
  boost::container::static_vector<Path, kMostPaths> pending_;
  AddressSet<4096> visited_;
};

}  // namespace vmp::internal
