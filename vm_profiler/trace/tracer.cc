#include "vm_profiler/trace/tracer.h"

#include <bit>

#include "codemap/layouts.h"

namespace vmp::internal {
namespace {

using Outcome = FrameProbe::Trial::Outcome;

// How far below an instruction its function's prologue is looked for, and how many are tried.
constexpr size_t kLargestFunction = size_t{16} << 10;
constexpr int kMostPrologues = 4;

// Calls `try_entry` with the nearest prologues below `pc`, until it returns true.
void ForEachPrologue(EntrySearch& entries, Address pc, const auto& try_entry) {
  const Address lowest = pc - std::min(pc.value(), kLargestFunction);
  for (int i = 0; i < kMostPrologues; ++i) {
    const std::optional<Address> entry = entries.PrologueAtOrBelow(pc, lowest);
    if (!entry || try_entry(*entry)) return;
    pc = *entry - 1;
  }
}

}  // namespace

Tracer::Owner Tracer::Create(const MemoryReader& process, Samples samples) {
  Result<Mapping> pages = Mapping::Anonymous(sizeof(Tracer));
  if (!pages.ok()) return nullptr;
  return Owner(new (pages->Release().data()) Tracer(process, samples));
}

void Tracer::Unmap::operator()(Tracer* tracer) const {
  const Mapping pages({reinterpret_cast<uint8_t*>(tracer), sizeof(Tracer)});
  tracer->~Tracer();
}

bool Tracer::FollowsACall(Address address) {
  ReturnSite& site = return_sites_[HashOf(address) % return_sites_.size()];
  if (site.address != address || site.generation != code_.generation())
    site = {address, code_.generation(), code_.CallBefore(address).has_value()};
  return site.follows_a_call;
}

Tracer::Learnt& Tracer::EntryFor(const FrameProbe& frame) {
  const Address pc = frame.registers.pc();
  const size_t index = (HashOf(pc) + (frame.is_interrupted ? 1 : 0)) % kMostLearnt;
  Learnt& learnt = learnt_[index].learnt;
  if (!std::exchange(is_learnt_[index], true) || learnt.pc != pc ||
      learnt.is_interrupted != frame.is_interrupted)
    std::construct_at(&learnt, Learnt{pc, frame.is_interrupted});
  return learnt;
}

// Covers both ends of the path. Other code at the same address is unlikely to share them.
uint64_t Tracer::FingerprintOf(const Learnt& learnt) {
  constexpr size_t kBytesAtEachEnd = 32;
  std::array<uint8_t, 2 * kBytesAtEachEnd> bytes{};
  code_.Read(learnt.pc, std::span(bytes).first(kBytesAtEachEnd));
  if (learnt.traced) {
    const Address last = learnt.traced->last_instruction;
    code_.Read(last - std::min(kBytesAtEachEnd, last.value() % kSmallestPageSize),
               std::span(bytes).last(kBytesAtEachEnd));
  }
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

bool Tracer::StillHolds(const UnwindRule& rule, FrameProbe& frame) {
  const auto [outcome, caller] = frame.Try(rule);
  return outcome == Outcome::kCopyEnded || (outcome == Outcome::kCaller && IsReturnAddress(caller));
}

const UnwindRule* Tracer::FindRule(FrameProbe& frame) {
  Learnt& learnt = EntryFor(frame);
  if (learnt.changed_in == code_.generation()) return nullptr;
  const bool has_changed = learnt.fingerprint != FingerprintOf(learnt);
  const bool had_lasting_rule = learnt.traced && learnt.traced->holds_for_any_sample;
  if (had_lasting_rule && !has_changed && StillHolds(learnt.traced->rule, frame))
    return &learnt.traced->rule;

  // A search that fails is slow, so one that keeps failing is tried ever more seldom.
  if (has_changed) learnt.failures = 0;
  if (learnt.failures > 2 && !std::has_single_bit(learnt.failures)) {
    ++learnt.failures;
    return nullptr;
  }
  const std::optional<TracedRule> found = Search(frame);
  // Until the code is next read, nothing says whether a sample ran the old code or the new.
  if (samples_ == Samples::kPast && has_changed && had_lasting_rule &&
      (!found || found->rule != learnt.traced->rule))
    learnt.changed_in = code_.generation();
  learnt.failures = found ? 0 : learnt.failures + 1;
  if (found || has_changed) learnt.traced = found;
  learnt.fingerprint = FingerprintOf(learnt);
  if (!found || !learnt.traced || learnt.changed_in == code_.generation()) return nullptr;
  return &learnt.traced->rule;
}

std::optional<TracedRule> Tracer::Search(FrameProbe& frame) {
  const auto& [checked, beyond_copy, tail_call] = returns_.Run(frame);
  if (checked) return checked;
  if (std::optional<TracedRule> from_prologue = SearchFromPrologue(frame)) return from_prologue;
  if (std::optional<TracedRule> record = ProveFrameRecord(frame)) return record;
  // Neither of these has been shown to be right, so each serves for just this sample.
  std::optional<TracedRule> doubtful = tail_call ? tail_call : beyond_copy;
  if (doubtful) doubtful->holds_for_any_sample = false;
  return doubtful;
}

// This is for code that never returns, such as an endless loop or a call that throws.
std::optional<TracedRule> Tracer::SearchFromPrologue(FrameProbe& frame) {
  const Address pc = frame.registers.pc();
  using enum EntrySearch::Arguments;
  const EntrySearch::Arguments arguments = returns_.callees_pop() ? kPopped : kLeft;
  std::optional<TracedRule> found;
  ForEachPrologue(entries_, frame.is_interrupted ? pc : pc - 1, [&](Address entry) {
    const std::optional<UnwindRule> rule = entries_.RuleAt(pc, entry, arguments);
    if (!rule) return false;
    const auto [outcome, caller] = frame.Try(*rule);
    if (outcome == Outcome::kCaller && IsReturnAddress(caller))
      found = {.rule = *rule, .last_instruction = pc};
    return found.has_value();
  });
  return found;
}

// The frame pointer may be a caller's, which is why following it is a guess. But a frame's return
// address lies above its stack pointer. If no word from there up to the frame record could be one,
// the record is this frame's own.
std::optional<TracedRule> Tracer::ProveFrameRecord(FrameProbe& frame) {
  constexpr size_t kLargestFrame = 1024;
  const Registers& registers = frame.registers;
  const Address record = registers.Get(cpu::kFramePointer).value_or(Address());
  if (record - registers.sp() > kLargestFrame || (frame.is_interrupted && cpu::kLinkRegister))
    return std::nullopt;
  UnwindRule rule = layouts::FramePointerBody().With(cpu::kStackPointer, Location::Undefined());
  for (const Register saved : std::span(Abi::kCalleeSaved).subspan(1))
    rule = rule.With(saved, Location::Undefined());
  rule.provenance = Provenance::kInferred;
  const auto [outcome, caller] = frame.Try(rule);
  if (outcome != Outcome::kCaller || !IsReturnAddress(caller)) return std::nullopt;

  for (Address slot = registers.sp(); slot < record; slot = slot + kWordSize) {
    const std::optional<Address> word = frame.ReadStack(slot);
    if (!word || IsReturnAddress(cpu::StripSignature(*word))) return std::nullopt;
  }
  // Code that was interrupted may have popped its return address.
  for (size_t i = 0; frame.is_interrupted && i < cpu::kRegisterCount; ++i) {
    if (FollowsACall(registers.Get(static_cast<Register>(i)).value_or(Address())))
      return std::nullopt;
  }
  return TracedRule{.rule = rule, .last_instruction = registers.pc()};
}

std::optional<Address> Tracer::FindEntry(Address pc, Address return_address) {
  if (const auto call = code_.CallBefore(return_address); call && call->is_direct) {
    const Address callee = call->computation.constant;
    // A callee that is far away has got to `pc` by a tail call.
    if (pc - callee < kLargestFunction && entries_.RuleAt(pc, callee)) return callee;
  }
  // A prologue of several pushes has several places that look like its start. The lowest from which
  // the code runs straight on is the real one.
  constexpr size_t kLongestPrologue = 32;
  std::optional<Address> found;
  ForEachPrologue(entries_, pc, [&](Address entry) {
    if (found && *found - entry > kLongestPrologue) return true;
    if (entries_.RuleAt(pc, entry)) found = entry;
    return false;
  });
  return found;
}

}  // namespace vmp::internal
