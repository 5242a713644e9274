#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "codemap/layouts.h"
#include "vm_profiler/adapters/inference/inference_job.h"
#include "vm_profiler/adapters/v8/code_frames.h"
#include "vm_profiler/adapters/v8/code_memory.h"
#include "vm_profiler/adapters/v8/code_rules.h"
#include "vm_profiler/os/memory_map_linux.h"

// V8 exports these for debuggers.
// NOLINTBEGIN(*-reserved-identifier): the names are V8's.
extern "C" {
[[gnu::weak]] extern int v8dbg_class_BytecodeArray__data__uintptr_t;
[[gnu::weak]] extern int v8dbg_off_fp_bytecode_array;
[[gnu::weak]] extern int v8dbg_off_fp_bytecode_offset;
}
// NOLINTEND(*-reserved-identifier)

namespace vmp::v8_adapter {
namespace {

using Bytes = std::span<const uint8_t>;

constexpr uint8_t kPushRbp = 0x55;

// Returns the offset just past the first `pattern` at or after `from`, or the size of the code.
size_t OffsetAfter(Bytes code, std::initializer_list<uint8_t> pattern, size_t from = 0) {
  return static_cast<size_t>(std::ranges::search(code.subspan(from), pattern).end() - code.begin());
}

// call rcx
size_t OffsetAfterDispatch(Bytes trampoline) { return OffsetAfter(trampoline, {0xff, 0xd1}); }

bool HasInterpreterLayout() {
  return &v8dbg_off_fp_bytecode_array != nullptr && &v8dbg_off_fp_bytecode_offset != nullptr &&
         &v8dbg_class_BytecodeArray__data__uintptr_t != nullptr;
}

// A pointer to a heap object is one more than its address.
int32_t DistanceToFirstBytecode() { return v8dbg_class_BytecodeArray__data__uintptr_t - 1; }

// The frame's slot has the position as a distance from the array, in the upper half of a word. V8
// keeps other things there while it handles an interrupt at the function's entry, and while it
// switches to baseline code. Those count as the first bytecode, so that the function is not lost.
InterpreterSlots SlotsInFrame(UnwindTableBuilder& builder) {
  enum : uint8_t { kDeref = 6, kConst8u = 0x0e, kDup = 0x12, kAnd = 0x1a, kMinus = 0x1c };
  enum : uint8_t { kMul = 0x1e, kEq = 0x29, kZero = 0x30, kRbpPlus = 0x76 };
  constexpr uint8_t kShift = 32;
  constexpr uint64_t kBitsOfPosition = uint64_t{0xff'ffff} << kShift;
  const auto slot = static_cast<uint8_t>(v8dbg_off_fp_bytecode_offset & 0x7f);  // As a LEB128.
  std::vector<uint8_t> position = {kRbpPlus, slot, kDeref};
  const auto append = [&position](uint64_t constant, std::initializer_list<uint8_t> operations) {
    position.push_back(kConst8u);
    std::ranges::copy(std::bit_cast<std::array<uint8_t, 8>>(constant),
                      std::back_inserter(position));
    std::ranges::copy(operations, std::back_inserter(position));
  };
  append(static_cast<uint64_t>(DistanceToFirstBytecode()) << kShift, {kMinus, kDup});
  append(~kBitsOfPosition, {kAnd, kZero, kEq, kMul});
  return {Location::At(Register::kRbp, v8dbg_off_fp_bytecode_array),
          Location::Computed(builder.AddExpression(position)), kShift, DistanceToFirstBytecode()};
}

// Gives each rule the slots that `slots_at` returns for its offset, and for the slots in the frame.
UnwindTable WithSlots(const UnwindTable& rules, size_t size, const auto& slots_at) {
  if (!HasInterpreterLayout()) return rules;
  UnwindTableBuilder builder;
  const InterpreterSlots in_frame = SlotsInFrame(builder);
  for (uint32_t offset = 0; offset < size; ++offset) {
    std::optional<UnwindRule> rule = rules.RuleAt(CodeOffset{offset});
    if (rule) rule->interpreter = slots_at(offset, *rule, in_frame);
    rule ? builder.Add(CodeOffset{offset}, *rule) : builder.AddGap(CodeOffset{offset});
  }
  Result<UnwindTable> built = builder.Build();
  return built.ok() ? std::move(built).value() : rules;
}

// The trampoline first loads the function's bytecode into r12. It then builds the function's frame,
// calls the first bytecode's handler, and leaves the frame. Its last part has frames of another
// kind, in which it compiles the function before entering it anew.
struct TrampolineParts {
  explicit TrampolineParts(Bytes code)
      : dispatched(OffsetAfterDispatch(code)),
        loaded(std::min({OffsetAfter(code, {0x4d, 0x8b, 0x62, 0x07}),  // mov r12, [r10 + 7]
                         OffsetAfter(code, {0x4d, 0x8b, 0x63, 0x07}),  // mov r12, [r11 + 7]
                         dispatched - 1})),
        // push rbp; mov rbp, rsp
        compiling(OffsetAfter(code, {kPushRbp, 0x48, 0x89, 0xe5}, dispatched) - 4) {}

  bool fit() const { return dispatched < compiling; }

  size_t dispatched, loaded, compiling;
};

UnwindTable WithTrampolineSlots(Bytes code, const UnwindTable& rules) {
  const TrampolineParts parts(code);
  if (!parts.fit()) return rules;
  return WithSlots(rules, code.size(),
                   [&](size_t offset, const UnwindRule& rule, InterpreterSlots in_frame) {
                     if (offset < parts.loaded || offset >= parts.compiling)
                       return InterpreterSlots();
                     if (offset + 1 >= parts.dispatched && rule.cfa.base == Register::kRbp)
                       return in_frame;
                     return InterpreterSlots{.function = Location::In(Register::kR12),
                                             .bias = DistanceToFirstBytecode()};
                   });
}

bool ResumesBytecode(const CodeName& name) {
  return name.function.name.starts_with("Builtin:InterpreterEnterAt") ||
         name.function.name.starts_with("Builtin:BaselineOrInterpreterEnterAt");
}

// These built-ins go on with a frame that the deoptimizer has made.
bool ResumesFrame(const CodeName& name) {
  return ResumesBytecode(name) || name.function.name.starts_with("Builtin:ContinueTo");
}

UnwindTable WithResumedSlots(size_t size, const UnwindTable& rules) {
  return WithSlots(rules, size, [](size_t, const UnwindRule& rule, InterpreterSlots in_frame) {
    return rule.cfa == layouts::FramePointerBody().cfa ? in_frame : InterpreterSlots();
  });
}

}  // namespace

UnwindTable RulesFor(AddressRange code, const CodeName& name) {
  const std::span bytes(code.start.As<const uint8_t>(), code.size);
  if (bytes.empty()) return {};
  if (name.compiler != JsCompiler::kNone) {
    if (std::optional<UnwindTable> usual = RulesOfUsualFrame(bytes)) return std::move(*usual);
  }
  constexpr uint8_t kInt3 = 0xcc;
  InferOptions options{.callees_pop_arguments = true};
  // Sparkplug has a built-in make its frames, and so does Liftoff unless it makes its own.
  options.first_call_builds_frame = name.tier == Tier::kBaseline && bytes[0] != kPushRbp;
  // Maglev's code for a running loop is entered past a trap, in the frame of the code before it.
  if (name.is_javascript && bytes[0] == kInt3 && bytes.size() > 1)
    options.entries.push_back({CodeOffset{1}, layouts::FramePointerBody()});
  if (ResumesFrame(name)) options.entries.push_back({CodeOffset{0}, layouts::FramePointerBody()});
  const internal::InferenceJob job{
      code.start, {code.start.As<const char>(), code.size}, std::move(options)};
  if (IsInterpreter(name)) return WithTrampolineSlots(bytes, job.Run());
  return ResumesBytecode(name) ? WithResumedSlots(bytes.size(), job.Run()) : job.RunOrLeaveToVmp();
}

bool IsInterpreter(const CodeName& name) {
  return name.function.name.starts_with("Builtin:InterpreterEntryTrampoline");
}

std::vector<Region> OverridesFor(AddressRange builtin, const CodeName& name) {
  if (ResumesFrame(name)) {
    // Until it runs, the built-in's first byte is a frame's return address. A walk looks that frame
    // up one byte earlier, in padding.
    const UnwindRule rule =
        layouts::FramePointerBody().With(cpu::kStackPointer, Location::Undefined());
    const UnwindTable rules = UnwindTableBuilder().Add(CodeOffset{0}, rule).Build().value();
    return {{{builtin.start - 1, 1},
             name.function,
             name.tier,
             ResumesBytecode(name) ? WithResumedSlots(1, rules) : rules}};
  }
  if (!IsInterpreter(name)) return {};
  const TrampolineParts parts({builtin.start.As<const uint8_t>(), builtin.size});
  if (!parts.fit()) return {};
  // In these parts only V8's heap says which function is being called, and a walk cannot read that.
  const SourceFunction before_entry{name.function.name + " (before entry)"};
  return {
      {{builtin.start, parts.loaded}, before_entry, name.tier},
      {{builtin.start + parts.compiling, builtin.size - parts.compiling}, before_entry, name.tier}};
}

// After a bytecode's handler returns, the trampoline steps past that bytecode. It loads the table's
// address through r13, and adds the length of one row if the bytecode has a prefix.
std::vector<uint8_t> FindBytecodeSizes(AddressRange interpreter, Address isolate) {
  constexpr size_t kR13FromIsolate = 128;
  const Bytes code(interpreter.start.As<const uint8_t>(), interpreter.size);
  // mov rcx, [r13 + distance]
  const size_t distance_at = OffsetAfter(code, {0x49, 0x8b, 0x8d}, OffsetAfterDispatch(code));
  const size_t count_at = OffsetAfter(code, {0x48, 0x81, 0xc1}, distance_at);  // add rcx, count
  if (count_at + sizeof(uint32_t) > code.size()) return {};
  const int32_t distance = Read<int32_t>(interpreter.start + distance_at).value_or(0);
  const size_t count = Read<uint32_t>(interpreter.start + count_at).value_or(0);
  const Address table = Read<Address>(isolate + kR13FromIsolate + distance).value_or(Address());
  return ReadArray<uint8_t>(table, 3 * count).value_or(std::vector<uint8_t>());
}

void CoverStackScanner(CodeMap& map, Address anywhere_in_v8) {
  // push rbp; mov rbp, rsp; push 0xcdcdcd
  constexpr std::array<uint8_t, 9> kStart = {0x55, 0x48, 0x89, 0xe5, 0x68, 0xcd, 0xcd, 0xcd, 0};
  constexpr size_t kLongest = 128;
  const AddressRange v8 =
      internal::FindOwnMapping(anywhere_in_v8).value_or(internal::MappingAround()).range;
  if (v8.size <= kLongest) return;
  const Address start =
      Address::Of(memmem(v8.start.As<void>(), v8.size - kLongest, kStart.data(), kStart.size()));
  if (start == Address()) return;
  // pop rbp; ret
  const AddressRange routine{start,
                             OffsetAfter({start.As<const uint8_t>(), kLongest}, {0x5d, 0xc3})};
  if (routine.size < kLongest)
    (void)map.AddOverride({.range = routine, .rules = RulesFor(routine, {})});
}

std::optional<Address> FindCopyOfBuiltins(AddressRange builtins, AddressRange isolates_code) {
  constexpr size_t kMostSlack = size_t{1} << 20;
  using Sample = std::array<char, 256>;
  const std::optional<Sample> original = Read<Sample>(builtins.start);
  for (size_t back = kPageSize; back <= std::min(builtins.size + kMostSlack, isolates_code.size);
       back += kPageSize) {
    const Address page = isolates_code.end() - back;
    if (back >= builtins.size && original && Read<Sample>(page) == original) return page;
  }
  return std::nullopt;
}

// The tables are at the start of a module's space for code, which is the start of a page. The
// unused end of another such space may lie just before that.
std::optional<AddressRange> JumpTables::FindBefore(AddressRange function) {
  constexpr size_t kFarthest = size_t{32} << 20;
  std::optional<Address> start;
  for (Address page = PageOf(function.start);
       function.start - page < kFarthest && !known_pages_.contains(page); page = page - kPageSize) {
    const auto first = Read<std::array<uint8_t, 2>>(page);
    if (!first) break;
    known_pages_.insert(page);
    // Each slot is a jump, either near or through a word beside it.
    if ((*first)[0] == 0xe9 || ((*first)[0] == 0xff && (*first)[1] == 0x25)) start = page;
  }
  for (Address page = PageOf(function.start); page < function.end(); page = page + kPageSize)
    known_pages_.insert(page);
  if (!start || start == function.start) return std::nullopt;
  return AddressRange{*start, function.start - *start};
}

}  // namespace vmp::v8_adapter
