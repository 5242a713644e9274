// Inference does most of the work. This file tells it how each kind of code is entered, and hides
// the few instructions that would mislead it.
#include <algorithm>
#include <array>
#include <string>

#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "vm_profiler/adapters/hotspot/code_rules.h"
#include "vm_profiler/adapters/inference/inference_job.h"

namespace vmp::hotspot_adapter {
namespace {

using namespace std::string_view_literals;
using enum Register;

constexpr size_t kNotFound = std::string_view::npos;

// An interpreted frame's slots, from rbp. The first holds the caller's own stack pointer, since the
// callee's locals or an adapter's arguments lie between that and the return address.
constexpr int8_t kCallersSpSlot = -8;
constexpr int8_t kMethodSlot = -24;
constexpr int8_t kBytecodeSlot = -64;

constexpr UnwindRule kAtMethodEntry{Cfa::At(kR13, 0), Location::At(kRsp, 0)};
constexpr UnwindRule kInterpretedFrame =
    UnwindRule{Cfa::LoadedFrom(kRbp, kCallersSpSlot), Location::At(kRbp, kWordSize)}.With(
        kRbp, Location::At(kRbp, 0));

std::string_view BytesOf(AddressRange code) { return {code.start.As<const char>(), code.size}; }

UnwindTable Infer(std::string_view code, Address address, const InferOptions& options) {
  return internal::InferenceJob{address, std::string(code), options}.Run();
}

// Code with no rules is traced, so a mistake need not be fatal.
UnwindTable Built(UnwindTableBuilder& builder) {
  const Result<UnwindTable> table = builder.Build();
  return table.ok() ? table.value() : UnwindTable();
}

void ReplaceAll(std::string& code, std::string_view instruction, std::string_view other) {
  for (size_t at = code.find(instruction); at != kNotFound; at = code.find(instruction, at + 1))
    code.replace(at, other.size(), other);
}

// r13 points at the current bytecode, and is stored in the frame only before a call. A few
// bytecodes borrow r13, so it is believed only if it lies within a method's length of the slot.
constexpr auto kLiveBytecode = std::to_array<uint8_t>({
    0x76, 0x40, 0x06,        // slot = [rbp - 64]
    0x7d, 0x00, 0x14, 0x1c,  // distance = r13 - slot
    0x12, 0x19,              // abs(distance)
    0x0a, 0xff, 0xff, 0x2d,  // is_near = that < 65535
    0x1e, 0x22,              // slot + distance * is_near
});

// Whether a call may end with this byte. To err costs only the precision of a line number.
bool MayEndCall(std::string_view code, size_t offset) {
  const std::string_view before = code.substr(0, offset + 1);
  return before.ends_with("\x41\xff\xd2"sv) || (offset >= 4 && code[offset - 4] == '\xe8');
}

// After `leave`, inference reads the caller's stack pointer from below rsp, which perf does not
// copy. The code is about to move it to rsp from a register, so the rule can use that.
void TakeCfaFromRegister(std::string_view rest, UnwindRule& rule) {
  constexpr size_t kFarthest = 16;
  static constexpr auto kMovesToRsp = std::to_array<std::pair<std::string_view, Register>>(
      {{"\x48\x8b\xe3", kRbx}, {"\x48\x8b\xe2", kRdx}, {"\x49\x8b\xe3", kR11}});
  for (const auto& [move, source] : kMovesToRsp) {
    if (rest.substr(0, kFarthest).find(move) != kNotFound) rule.cfa = Cfa::At(source, 0);
  }
}

class InterpreterTable {
 public:
  explicit InterpreterTable(Address start)
      : start_(start), live_bytecode_(Location::Computed(builder_.AddExpression(kLiveBytecode))) {}

  void AddCodelet(const Codelet& codelet) {
    const std::string_view code = BytesOf(codelet.code);
    const auto is = [&](std::string_view part) {
      return codelet.description.find(part) != kNotFound;
    };
    UnwindRule entry = kInterpretedFrame;
    size_t slots_from = 0;
    if (is("method entry point")) {
      entry = kAtMethodEntry;
      slots_from = code.find("\x41\xc6\x87");  // The first store to the thread follows the frame's.
    } else if (is("signature handler") || is("result handlers")) {
      entry = layouts::AtEntry();
    }
    // A native method has no bytecode, so its own address stands for it.
    const Location saved = Location::At(kRbp, is("kind = native") ? kMethodSlot : kBytecodeSlot);

    // A return to the codelet's first instruction is looked up in the header.
    UnwindRule in_header = kInterpretedFrame;
    in_header.interpreter.function = saved;
    Add(codelet.range.start, in_header);

    const UnwindTable rules = Infer(code, codelet.code.start, {.entries = {{{}, entry}}});
    for (size_t row = 0; row < rules.row_count(); ++row) {
      auto [start, rule] = rules.row(row);
      if (rule && rule->cfa.kind == Cfa::Kind::kLoaded && rule->cfa.base == kRsp &&
          rule->cfa.offset < 0)
        TakeCfaFromRegister(code.substr(Raw(start)), *rule);
      Add(codelet.code.start + Raw(start), rule);
      if (!rule || rule->cfa != kInterpretedFrame.cfa) continue;
      const size_t end = row + 1 < rules.row_count() ? Raw(rules.row(row + 1).start) : code.size();
      for (size_t at = std::max<size_t>(Raw(start), slots_from); at < end; ++at)
        AddSlot(codelet.code.start + at,
                codelet.runs_bytecode && !MayEndCall(code, at) ? live_bytecode_ : saved);
    }
  }

  Result<UnwindTable> Build() {
    Flush();
    return builder_.Build();
  }

 private:
  // A row waits here, so that a later one at the same place can replace it.
  void Add(Address place, const std::optional<UnwindRule>& rule) {
    const auto start = static_cast<CodeOffset>(place - start_);
    if (start != last_.start) Flush();
    last_ = {start, rule};
  }

  void AddSlot(Address place, Location function) {
    if (!last_.rule || last_.rule->interpreter.function == function) return;
    UnwindRule rule = *last_.rule;
    rule.interpreter.function = function;
    Add(place, rule);
  }

  void Flush() {
    last_.rule ? builder_.Add(last_.start, *last_.rule) : builder_.AddGap(last_.start);
  }

  Address start_;
  UnwindTableBuilder builder_;
  Location live_bytecode_;
  UnwindTable::Row last_{};
};

// Adds the rows that start before `size`, moved up by `start`.
void Append(UnwindTableBuilder& builder, size_t start, const UnwindTable& rules, size_t size) {
  for (size_t i = 0; i < rules.row_count() && Raw(rules.row(i).start) < size; ++i) {
    const auto [offset, rule] = rules.row(i);
    const auto place = static_cast<CodeOffset>(start + Raw(offset));
    rule ? builder.Add(place, *rule) : builder.AddGap(place);
  }
}

// The adapter for calls of compiled code comes first. The one for calls of the interpreter checks
// the callee, may have the VM patch the call, and then moves the arguments.
UnwindTable RulesForAdapters(std::string code, Address address) {
  constexpr size_t kSize = 3;  // Of `jmp r11`, and of a move between registers.
  constexpr size_t kAddSize = 7;
  const size_t jump = code.find("\x41\xff\xe3");  // jmp r11
  const size_t save =
      code.find("\x4c\x8b\xec\x48\x8b\x04\x24", jump);     // mov r13, rsp; mov rax, [rsp]
  const size_t restore = code.find("\x49\x8b\xe5", save);  // mov rsp, r13
  const size_t last_jump = code.rfind("\xff\xe1");         // jmp rcx
  if (restore == kNotFound || last_jump == kNotFound || last_jump < restore + kSize) return {};
  // Inference would take that jump for a tail call that pops the arguments.
  code.replace(last_jump, 2, "\x0f\x0b");  // ud2

  UnwindTableBuilder builder;
  const auto infer = [&](size_t start, size_t end) {
    Append(builder, start,
           Infer(code.substr(start, end - start), address + start,
                 {.entries = {{{}, layouts::AtEntry()}}}),
           end - start);
  };
  infer(0, jump + kSize);
  builder.Add(static_cast<CodeOffset>(jump + kSize), layouts::AtEntry());
  // The checks make room on the stack only for a barrier of the garbage collector.
  if (const size_t barrier = code.find("\x48\x81\xec", jump); barrier < save) {  // sub rsp, N
    builder.AddGap(static_cast<CodeOffset>(barrier));
    if (const size_t end = code.find("\x48\x81\xc4", barrier); end < save)  // add rsp, N
      builder.Add(static_cast<CodeOffset>(end + kAddSize), layouts::AtEntry());
  }
  builder.Add(static_cast<CodeOffset>(save + kSize),
              {Cfa::At(kR13, kWordSize), Location::AtCfa(-kWordSize)});
  infer(restore + kSize, code.size());
  return Built(builder);
}

// For code with several entries, each of which builds a frame with a frame pointer.
UnwindTable RulesForEntries(std::string_view code) {
  constexpr std::string_view kEnter = "\x55\x48\x8b\xec";  // push rbp; mov rbp, rsp
  const Layout states = layouts::FramePointerFunction();
  UnwindTableBuilder builder;
  for (size_t at = code.find(kEnter); at != kNotFound;
       at = code.find(kEnter, at + kEnter.size() + 1)) {
    builder.Add(static_cast<CodeOffset>(at), states[0])
        .Add(static_cast<CodeOffset>(at + 1), states[1])
        .Add(static_cast<CodeOffset>(at + kEnter.size()), states[2]);
  }
  return Built(builder);
}

// Ends each walk with a note. A mere gap would be traced, to frames that cannot be trusted.
UnwindTable FailingFrom(CodeOffset start, UnwindTableBuilder builder = {}) {
  constexpr std::array<uint8_t, 1> kDropFromEmptyStack = {0x13};
  const Cfa lost = Cfa::Computed(builder.AddExpression(kDropFromEmptyStack));
  return Built(builder.Add(start, {lost, Location::AtCfa(-kWordSize)}));
}

// Code that deoptimizes pops the compiled frame, pushes blank interpreted ones, and has the VM fill
// them in. Their slots hold stale values meanwhile, which would name the wrong methods. So from the
// pop on, this puts a rule that always fails in place of `rules`.
UnwindTable FailingOnceFrameIsPopped(std::string_view code, const UnwindTable& rules) {
  const size_t pop = code.find("\x48\x03\xe1");  // add rsp, rcx
  if (pop == kNotFound) return {};
  UnwindTableBuilder builder;
  Append(builder, 0, rules, pop);
  return FailingFrom(static_cast<CodeOffset>(pop), std::move(builder));
}

UnwindRule BodyRule(const CompiledLayout& layout) {
  return UnwindRule{Cfa::At(kRsp, layout.frame_bytes), Location::AtCfa(-kWordSize)}.With(
      kRbp, Location::AtCfa(-2 * kWordSize));
}

UnwindTable Always(const UnwindRule& rule, UnwindTableBuilder builder = {}) {
  return Built(builder.Add({}, rule));
}

}  // namespace

Result<UnwindTable> RulesForInterpreter(AddressRange code, std::span<const Codelet> codelets) {
  // No table describes the slots, so this looks for the instructions that use them.
  constexpr std::array kUsesOfSlots = {
      "\x55\x48\x8b\xec\x41\x55"sv,  // push rbp; mov rbp, rsp; push r13
      "\x48\x8b\x5d\xe8"sv,          // mov rbx, [rbp - 24]
      "\x4c\x89\x6d\xc0"sv,          // mov [rbp - 64], r13
  };
  const auto is_missing = [code](std::string_view use) {
    return BytesOf(code).find(use) == kNotFound;
  };
  if (codelets.empty() || codelets[0].range.start != code.start ||
      std::ranges::any_of(kUsesOfSlots, is_missing))
    return InvalidArgument("this HotSpot's interpreter has an unknown frame layout");
  InterpreterTable table(code.start);
  for (const Codelet& codelet : codelets) table.AddCodelet(codelet);
  return table.Build();
}

UnwindTable RulesForMethod(AddressRange code, const CompiledLayout& layout,
                           std::span<const CodeOffset> described_places) {
  // Other threads patch calls in the code, and inference must see the same bytes throughout.
  internal::InferenceJob job{code.start, std::string(BytesOf(code))};
  for (const CodeOffset entry : layout.entries)
    job.options.entries.push_back({entry, layouts::AtEntry()});
  if (!layout.frame_complete) return job.RunOrLeaveToVmp();
  job.whole_frame = BodyRule(layout);
  // The VM may have overwritten the prologue with a jump already, while frames still run the rest.
  job.options.entries.push_back({*layout.frame_complete, job.whole_frame});

  // Inference can misjudge a catch block, since no branch leads there. But the frame is always
  // complete at a call that the compiler has described. A branch and a `ret` can look like one.
  constexpr size_t kCallSize = 5;
  for (const CodeOffset end : described_places) {
    if (Raw(end) >= kCallSize && job.code[Raw(end) - kCallSize] == '\xe8' &&
        job.code[Raw(end) - 1] != '\xc3')
      job.calls_in_whole_frame.push_back(CodeOffset{Raw(end) - 1});
  }
  return job.RunOrLeaveToVmp();
}

UnwindTable RulesForCallStubs() { return Always(layouts::AtEntry()); }

UnwindTable RulesForExceptionHandler(const CompiledLayout& layout) {
  return Always(BodyRule(layout));
}

UnwindTable RulesForDeoptHandler(const CompiledLayout& layout) {
  constexpr auto kDistance = std::to_array<uint8_t>({0x31, 0x08, 62, 0x24});  // 1 << 62
  static_assert(kShadowDistance == uintptr_t{1} << kDistance[2]);
  UnwindTableBuilder builder;
  UnwindRule rule = BodyRule(layout);
  rule.interpreter = {.function = Location::Computed(builder.AddExpression(kDistance)),
                      .position = Location::At(kRsp, layout.original_pc_slot),
                      .bias = -1};
  return Always(rule, std::move(builder));
}

UnwindTable RulesForStub(AddressRange code, std::string_view name) {
  constexpr std::string_view kNop = "\x0f\x1f\x40\x00"sv;
  std::string bytes(BytesOf(code));
  if (name.starts_with("I2C/C2I")) return RulesForAdapters(std::move(bytes), code.start);
  // These copy a virtual thread's frames back from the heap. A frame whose callers are still there
  // returns to one of them.
  if (name.starts_with("cont_") || name.starts_with("Cont ")) return FailingFrom({});
  if (name == "DeoptimizationBlob") return FailingOnceFrameIsPopped(bytes, RulesForEntries(bytes));
  if (name == "UncommonTrapBlob")
    return FailingOnceFrameIsPopped(bytes, Infer(bytes, code.start, {}));
  InferOptions options;
  // These store another place in the same caller over the return address, from rax, rdx or rbx.
  for (const std::string_view store : {"\x48\x89\x45\x08", "\x48\x89\x55\x08", "\x48\x89\x5d\x08"})
    ReplaceAll(bytes, store, kNop);

  if (name == "ExceptionBlob") {
    ReplaceAll(bytes, "\x48\x83\xe4\xf0", kNop);  // It aligns a stack that is aligned already.
    options.entries = {{{}, {Cfa::At(kRsp, 0), Location::In(kRdx)}}};
  } else if (name == "SafepointBlob" && bytes.starts_with('\x53')) {
    // A signal handler sends a loop here. `push rbx` makes room for a return address.
    options.entries = {{CodeOffset{1}, layouts::AtEntry()}};
  }
  return internal::InferenceJob{code.start, std::move(bytes), options}.RunOrLeaveToVmp();
}

}  // namespace vmp::hotspot_adapter
