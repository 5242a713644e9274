// Names everything in the released C++ API, as a program that was written for the release may. It
// stops compiling if a name is removed, changes its type or becomes ambiguous. It allows what
// docs/api.md allows: new members at the end of a struct, and new values at the end of an enum.
#include <cxxabi.h>
#include <dlfcn.h>

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <source_location>
#include <sstream>

#include "codemap/address.h"
#include "codemap/asmjit/rule_assembler.h"
#include "codemap/code_map.h"
#include "codemap/cpu.h"
#include "codemap/eh_frame/import.h"
#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "codemap/region.h"
#include "codemap/result.h"
#include "codemap/unwind_rule.h"
#include "codemap/unwind_table.h"
#include "vm_profiler/allocations.h"
#include "vm_profiler/context.h"
#include "vm_profiler/export.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/interrupter.h"
#include "vm_profiler/native_modules.h"
#include "vm_profiler/profile.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/stacks.h"
#include "vm_profiler/verifier.h"
#include "vm_profiler/vmp.h"
#include "vm_profiler/walk.h"

// With this directive, a new name in vmp can clash with a global one, such as <cxxabi.h>'s `abi`.
using namespace vmp;
static_assert(std::is_function_v<decltype(abi::__cxa_demangle)>);

namespace {

using std::optional;
using std::span;
using std::string;
using std::string_view;
using std::vector;
using std::chrono::nanoseconds;

void Check(bool passed, std::source_location where = std::source_location::current()) {
  if (passed) return;
  std::fprintf(stderr, "%s:%u: the check failed\n", where.file_name(), where.line());
  std::abort();
}

// Says whether a function or a member has the type `Expected`, apart from a new noexcept. The
// argument's type is deduced, so this does not compile once the function has a second overload.
// Such an overload would break a program that passes the function to std::thread, for example.
template <typename Expected, typename Actual>
constexpr bool Is(Actual* /*function*/) {
  return std::is_convertible_v<Actual*, Expected*>;
}
template <typename Expected, typename Actual, typename Class>
constexpr bool Is(Actual Class::* /*member*/) {
  return std::is_convertible_v<Actual Class::*, Expected Class::*>;
}

// Compiles if one of the overloads of a name that was already overloaded has this type.
template <typename Expected>
constexpr bool HasOverload(Expected* /*function*/) {
  return true;
}
template <typename Expected, typename Class>
constexpr bool HasOverload(Expected Class::* /*member*/) {
  return true;
}

template <typename Enum, typename Underlying>
constexpr bool kIsEnumOf = std::is_same_v<std::underlying_type_t<Enum>, Underlying>;

// Says whether the enumerators have the values 0, 1, 2 and so on, in an enum of one byte.
template <typename Enum>
constexpr bool CountFromZero(std::initializer_list<Enum> enumerators) {
  int next = 0;
  for (const Enum value : enumerators) {
    if (Raw(value) != next++) return false;
  }
  return kIsEnumOf<Enum, uint8_t>;
}

// A member of a struct, and a value of exactly its type.
template <typename Struct, typename T>
struct Member {
  Member(T Struct::* pointer, T value, std::source_location where = std::source_location::current())
      : pointer(pointer), value(std::move(value)), where(where) {}

  void CheckIn(const Struct& whole) const {
    // A container declares == even if its elements have none, so only its size is compared.
    if constexpr (std::ranges::range<T> && !std::is_convertible_v<T, string_view>) {
      Check((whole.*pointer).size() == value.size(), where);
    } else if constexpr (std::equality_comparable<T>) {
      Check(whole.*pointer == value, where);
    }
  }

  T Struct::* pointer;
  T value;
  std::source_location where;
};

// Checks that an aggregate starts with these members in this order, which both positional and
// designated initializers rely on. The values differ from the defaults, so a member that was
// inserted before the end either does not compile or leaves a later one with the wrong value.
template <typename Struct, typename... T>
void CheckMembers(const Member<Struct, T>&... members) {
  static_assert(std::is_aggregate_v<Struct>);
  const Struct whole{members.value...};
  (members.CheckIn(whole), ...);
}

// ---- codemap/result.h ----

static_assert(CountFromZero({ErrorCode::kInvalidArgument, ErrorCode::kNotFound,
                             ErrorCode::kWrongState, ErrorCode::kSystem}));
static_assert(std::is_convertible_v<int, Result<int>> && std::is_convertible_v<Error, Result<int>>);
static_assert(Is<bool() const>(&Result<int>::ok));
static_assert(Is<const Error&() const>(&Result<int>::error));
static_assert(HasOverload<int&() &>(&Result<int>::value));
static_assert(HasOverload<const int&() const&>(&Result<int>::value));
static_assert(HasOverload<int() &&>(&Result<int>::value));
static_assert(HasOverload<int*()>(&Result<int>::operator->));
static_assert(HasOverload<const int*() const>(&Result<int>::operator->));
static_assert(std::semiregular<Status> && std::is_convertible_v<Error, Status>);
static_assert(Is<bool() const>(&Status::ok));
static_assert(Is<const Error&() const>(&Status::error));
static_assert(Is<void() const>(&Status::OrAbort));
static_assert(Is<Error(string)>(&InvalidArgument));

// ---- codemap/address.h and codemap/cpu.h ----

constexpr Address kAddress(4096);
constexpr AddressRange kRange{.start = kAddress, .size = 16};
constexpr CodeOffset kOffset{3};

static_assert(kWordSize == 8 && kIsEnumOf<CodeOffset, uint32_t> && Raw(kOffset) == 3);
static_assert(std::totally_ordered<Address> && Address().value() == 0);
static_assert(Is<Address(int*)>(&Address::Of<int>) && Is<int*() const>(&Address::As<int>));
static_assert(Is<uintptr_t() const>(&Address::value));
static_assert(kAddress + 2 - 1U == Address(4097) && kRange.end() - kAddress == 16);
static_assert(Is<Address() const>(&AddressRange::end));
static_assert(Is<bool(Address) const>(&AddressRange::Contains) && kRange.Contains(kAddress));
static_assert(Is<bool(AddressRange) const>(&AddressRange::Overlaps) && kRange.Overlaps(kRange));
static_assert(Is<string(uint64_t)>(&ToHex));

using enum Register;
static_assert(CountFromZero({kRax, kRdx, kRcx, kRbx, kRsi, kRdi, kRbp, kRsp, kR8, kR9, kR10, kR11,
                             kR12, kR13, kR14, kR15}));
static_assert(cpu::kName == "x86_64" && cpu::kRegisterCount == 16);
static_assert(cpu::kStackPointer == kRsp && cpu::kFramePointer == kRbp && !cpu::kLinkRegister);
static_assert(cpu::kCalleeSaved == std::array{kRbp, kRbx, kR12, kR13, kR14, kR15});
static_assert(cpu::kBytesPushedByCall == 8 && cpu::kPushSize == 8 && cpu::kRedZoneSize == 128);
static_assert(cpu::kDwarfProgramCounter == 16 && cpu::kRegisterNames[7] == "rsp");
static_assert(Is<Address(Address)>(&cpu::StripSignature) &&
              cpu::StripSignature(kAddress) == kAddress);

// ---- codemap/unwind_rule.h ----

constexpr ExpressionId kExpression{5};
constexpr Location kSlot = Location::AtCfa(-8);
constexpr UnwindRule kEntryRule{.cfa = Cfa::At(kRsp, 8), .return_address = kSlot};

static_assert(kIsEnumOf<ExpressionId, int32_t>);
static_assert(CountFromZero({Cfa::Kind::kRegister, Cfa::Kind::kLoaded, Cfa::Kind::kExpression}));
static_assert(Is<Cfa(Register, int32_t)>(&Cfa::At));
static_assert(Is<Cfa(Register, int32_t, int32_t)>(&Cfa::LoadedFrom));
static_assert(Is<Cfa(ExpressionId)>(&Cfa::Computed));
static_assert(Cfa::At(kRbp, 16) == Cfa{Cfa::Kind::kRegister, kRbp, 16, 0});
static_assert(Cfa::LoadedFrom(kRbp, -8) == Cfa{Cfa::Kind::kLoaded, kRbp, -8, 0});
static_assert(Cfa::Computed(kExpression) == Cfa{Cfa::Kind::kExpression, {}, 5});
static_assert(CountFromZero({Location::Kind::kUnchanged, Location::Kind::kUndefined,
                             Location::Kind::kAtCfa, Location::Kind::kAtRegister,
                             Location::Kind::kAtExpression, Location::Kind::kCfaValue,
                             Location::Kind::kRegisterValue, Location::Kind::kExpressionValue}));
static_assert(Is<Location()>(&Location::Unchanged) && Is<Location()>(&Location::Undefined));
static_assert(Is<Location(int32_t)>(&Location::AtCfa) && Is<Location(int32_t)>(&Location::CfaPlus));
static_assert(Is<Location(Register, int32_t)>(&Location::At));
static_assert(Is<Location(Register, int32_t)>(&Location::In));
static_assert(Is<Location(ExpressionId)>(&Location::AtComputed));
static_assert(Is<Location(ExpressionId)>(&Location::Computed));
static_assert(Location::In(kRbx) == Location{Location::Kind::kRegisterValue, kRbx, 0});
static_assert(Is<bool() const>(&InterpreterSlots::present) && !InterpreterSlots().present());
static_assert(Is<UnwindRule(Register, Location) const>(&UnwindRule::With));
static_assert(Is<Location(Register) const>(&UnwindRule::operator[]));
static_assert(kEntryRule.With(kRbx, kSlot)[kRbx] == kSlot &&
              kEntryRule[kRbx] == Location::Unchanged());
static_assert(HasOverload<string(const UnwindRule&)>(&ToString));

// ---- codemap/unwind_table.h and codemap/layouts.h ----

using Builder = UnwindTableBuilder;
using layouts::LinkRegisters;

static_assert(std::semiregular<UnwindTable> && std::is_same_v<Layout, vector<UnwindRule>>);
static_assert(Is<size_t() const>(&UnwindTable::row_count));
static_assert(Is<UnwindTable::Row(size_t) const>(&UnwindTable::row));
static_assert(Is<optional<UnwindRule>(CodeOffset) const>(&UnwindTable::RuleAt));
static_assert(Is<UnwindTable(CodeOffset, size_t) const>(&UnwindTable::Slice));
static_assert(std::default_initializable<Builder> &&
              std::is_nothrow_move_constructible_v<Builder> &&
              std::is_nothrow_move_assignable_v<Builder>);
static_assert(HasOverload<Builder&(CodeOffset, const UnwindRule&)>(&Builder::Add));
static_assert(HasOverload<Builder&(const Layout&, const vector<CodeOffset>&)>(&Builder::Add));
static_assert(Is<Builder&(CodeOffset)>(&Builder::AddGap));
static_assert(Is<ExpressionId(span<const uint8_t>)>(&Builder::AddExpression));
static_assert(Is<Result<UnwindTable>()>(&Builder::Build));
static_assert(Is<UnwindRule(int32_t)>(&layouts::AtEntry));
static_assert(Is<UnwindRule(int32_t)>(&layouts::FramePointerBody));
static_assert(Is<UnwindRule()>(&layouts::Outermost));
static_assert(Is<Layout(int32_t)>(&layouts::FramelessLeaf));
static_assert(Is<Layout(int32_t)>(&layouts::FramePointerFunction));
static_assert(Is<Layout(int32_t, int32_t)>(&layouts::FixedSizeFrame));
static_assert(Is<Layout(LinkRegisters, int32_t)>(&layouts::TailCallShuffle));
static_assert(Is<Layout(LinkRegisters)>(&layouts::DroppingAdaptor));
static_assert(Is<Layout(LinkRegisters)>(&layouts::ArgumentsAdaptor));
static_assert(Is<Layout(LinkRegisters)>(&layouts::ExitFrame));
static_assert(Is<Layout()>(&layouts::EntryFrame));

// ---- codemap/region.h and codemap/code_map.h ----

static_assert(kIsEnumOf<RegionId, uint64_t> && Raw(RegionId::kNone) == 0);
static_assert(kIsEnumOf<InlinedCallIndex, int32_t> && Raw(InlinedCallIndex::kNone) == -1);
static_assert(CountFromZero({Tier::kNative, Tier::kInterpreted, Tier::kBaseline, Tier::kOptimized,
                             Tier::kStub, Tier::kJit}));
static_assert(HasOverload<string_view(Tier)>(&ToString));
static_assert(kLongestRegionName == 1 << 20);
static_assert(std::totally_ordered<SourcePosition> && std::regular<SourceFunction> &&
              std::regular<SourceFrame> && std::regular<CodeLocation>);
static_assert(Is<Result<RegionId>(Region)>(&CodeMap::Add));
static_assert(Is<Result<RegionId>(Region)>(&CodeMap::AddOverride));
static_assert(Is<Result<RegionId>(AddressRange, string, const UnwindRule&)>(&CodeMap::AddArena));
static_assert(Is<Result<RegionId>(AddressRange, Address)>(&CodeMap::AddAlias));
static_assert(Is<Status(RegionId, Address)>(&CodeMap::Move));
static_assert(Is<Status(RegionId)>(&CodeMap::Remove));
static_assert(Is<optional<AddressRange>(RegionId) const>(&CodeMap::RangeOf));
static_assert(Is<optional<LocationDescription>(CodeLocation) const>(&CodeMap::Describe));
static_assert(std::is_constructible_v<CodeMap::Reader, const CodeMap&>);
static_assert(Is<optional<CodeLocation>(Address) const>(&CodeMap::Reader::Find));
static_assert(Is<optional<UnwindRule>(Address) const>(&CodeMap::Reader::RuleAt));
static_assert(std::is_constructible_v<CodeMap::NameKeeper, const CodeMap&>);
static_assert(Is<void()>(&CodeMap::NameKeeper::BeginPass));
static_assert(Is<void()>(&CodeMap::NameKeeper::EndPass));

// ---- codemap/eh_frame/import.h, codemap/infer/infer.h and codemap/asmjit/rule_assembler.h ----

static_assert(Is<Result<ImportedRules>(span<const uint8_t>, Address, AddressRange,
                                       span<const PlacedRules>)>(&ImportEhFrame));
static_assert(kLargestInferredCode == 16 << 20);
static_assert(
    Is<Result<InferredRules>(span<const uint8_t>, Address, const InferOptions&)>(&InferRules));
static_assert(std::derived_from<RuleAssembler, asmjit::x86::Assembler>);
static_assert(Is<void(const UnwindRule&)>(&RuleAssembler::Assume));
static_assert(Is<UnwindRule()>(&RuleAssembler::CurrentRule));
static_assert(Is<void()>(&RuleAssembler::ForgetStackPointer));
static_assert(Is<RuleAssembler::State()>(&RuleAssembler::SaveState));
static_assert(Is<void(const RuleAssembler::State&)>(&RuleAssembler::RestoreState));
static_assert(Is<void(const asmjit::Label&)>(&RuleAssembler::MarkEntry));
static_assert(Is<asmjit::Error(const asmjit::FuncFrame&)>(&RuleAssembler::emitProlog));
static_assert(Is<asmjit::Error(const asmjit::Operand&, int32_t)>(&RuleAssembler::CallPopping));
static_assert(Is<void(SourcePosition, InlinedCallIndex)>(&RuleAssembler::SetPosition));
static_assert(Is<Result<UnwindTable>() const>(&RuleAssembler::Rules));
static_assert(Is<vector<PositionRow>() const>(&RuleAssembler::Positions));
static_assert(Is<CodeOffset() const>(&RuleAssembler::here));
static_assert(Is<asmjit::Error(const asmjit::Label&)>(&RuleAssembler::bind));
static_assert(Is<asmjit::Error(asmjit::AlignMode, uint32_t)>(&RuleAssembler::align));
static_assert(Is<Result<UnwindTable>(asmjit::x86::Compiler&)>(&FinalizeWithRules));

// ---- vm_profiler/context.h ----

static_assert(std::semiregular<Registers>);
static_assert(Is<Address() const>(&Registers::pc) && Is<Address() const>(&Registers::sp));
static_assert(Is<optional<Address>(Register) const>(&Registers::Get));
static_assert(Is<void(Address)>(&Registers::set_pc));
static_assert(Is<void(Register, optional<Address>)>(&Registers::Set));
static_assert(Is<void()>(&Registers::DoubtStackPointer));
static_assert(Is<void()>(&Registers::ForgetAll) && Is<void()>(&Registers::ForgetScratch));
static_assert(Is<Context(const void*)>(&ContextFromSignal));

// ---- vm_profiler/stacks.h ----

// Generated code writes these structs itself, so their offsets are pinned as well as their types.
#define PIN_MEMBER(Struct, member, offset, Type) \
  static_assert(Is<Type>(&Struct::member) && offsetof(Struct, member) == (offset))

PIN_MEMBER(RecordLink<Label>, previous, 0, const Label*);
PIN_MEMBER(RecordLink<Label>, seal, 8, uintptr_t);
PIN_MEMBER(InterpretedFrame, link, 0, RecordLink<InterpretedFrame>);
PIN_MEMBER(InterpretedFrame, stack_address, 16, Address);
PIN_MEMBER(InterpretedFrame, position, 24, std::atomic<Address>);
PIN_MEMBER(InterpretedFrame, replaces_compiled_frame, 32, bool);
PIN_MEMBER(ExitFrame, link, 0, RecordLink<ExitFrame>);
PIN_MEMBER(ExitFrame, return_address, 16, Address);
PIN_MEMBER(ExitFrame, stack_pointer, 24, Address);
PIN_MEMBER(ExitFrame, frame_pointer, 32, Address);
PIN_MEMBER(Label, link, 0, RecordLink<Label>);
PIN_MEMBER(Label, key, 16, const char*);
PIN_MEMBER(Label, key_size, 24, size_t);
PIN_MEMBER(Label, value, 32, const char*);
PIN_MEMBER(Label, value_size, 40, size_t);
PIN_MEMBER(Stack, bounds, 0, AddressRange);
PIN_MEMBER(Stack, interpreted_frames, 16, std::atomic<const InterpretedFrame*>);
PIN_MEMBER(Stack, exit_frames, 24, std::atomic<const ExitFrame*>);
PIN_MEMBER(Stack, labels, 32, std::atomic<const Label*>);
PIN_MEMBER(Stack, resumer, 40, std::atomic<Stack*>);
PIN_MEMBER(Stack, outermost_frame, 48, std::atomic<Address>);
PIN_MEMBER(Stack, unwalkable_depth, 56, std::atomic<uint32_t>);
PIN_MEMBER(ThreadStacks, own, 0, Stack);
PIN_MEMBER(ThreadStacks, coroutine, 64, std::atomic<Stack*>);

static_assert(std::is_aggregate_v<InterpretedFrame> && std::is_aggregate_v<ExitFrame> &&
              std::is_aggregate_v<Label> && std::is_aggregate_v<Stack> &&
              std::is_aggregate_v<ThreadStacks>);
static_assert(Is<void(const Label*)>(&RecordLink<Label>::Set));
static_assert(Is<Stack::Checkpoint() const>(&Stack::Save));
static_assert(Is<void(const Stack::Checkpoint&)>(&Stack::Restore));
static_assert(Is<void()>(&Stack::MarkOutermostFrame));
static_assert(HasOverload<Stack&()>(&ThreadStacks::current));
static_assert(HasOverload<const Stack&() const>(&ThreadStacks::current));
static_assert(Is<ThreadStacks&()>(&ThisThreadStacks));
static_assert(std::is_base_of_v<ScopedRecord<Label>, ScopedLabel>);
static_assert(std::is_constructible_v<ScopedInterpretedFrame, Stack&, const void*>);
static_assert(std::is_constructible_v<ScopedInterpretedFrame, Stack&, const void*, bool>);
static_assert(Is<void(const void*)>(&ScopedInterpretedFrame::set_position));
static_assert(std::is_constructible_v<ScopedExitFrame, Stack&>);
static_assert(std::is_constructible_v<ScopedLabel, Stack&, string_view, string_view>);
static_assert(std::is_constructible_v<ScopedLabel, Stack&, const char*, string&>);
static_assert(std::is_constructible_v<ScopedResume, ThreadStacks&, Stack&>);
static_assert(std::is_constructible_v<ScopedNotWalkable, Stack&>);

// ---- vm_profiler/walk.h and vm_profiler/native_modules.h ----

static_assert(kDefaultMaxDepth == 1024);
static_assert(CountFromZero({Frame::Kind::kInterrupted, Frame::Kind::kCaller,
                             Frame::Kind::kInterpreted}));
static_assert(CountFromZero({Frame::Link::kExact, Frame::Link::kGuessed, Frame::Link::kGap}));
static_assert(CountFromZero({WalkEnd::kRoot, WalkEnd::kTooDeep, WalkEnd::kUnknownCode,
                             WalkEnd::kBadRule, WalkEnd::kUnknownStack, WalkEnd::kNotWalkable,
                             WalkEnd::kBadRecord}));
static_assert(HasOverload<string_view(WalkEnd)>(&ToString));
static_assert(Is<WalkResult(const CodeMap::Reader&, const Context&, const ThreadStacks&,
                            span<Frame>)>(&Walk));
static_assert(Is<void()>(&NativeModules::Refresh));

// ---- vm_profiler/interrupter.h ----

using Unseen = InterruptListener::Unseen;

static_assert(kIsEnumOf<ThreadId, int64_t> && Is<ThreadId()>(&ThisThreadId));
static_assert(CountFromZero({Clock::kCpu, Clock::kCpuTimer, Clock::kTaskClock, Clock::kWall,
                             Clock::kNone}));
static_assert(HasOverload<string_view(Clock)>(&ToString));
static_assert(kMinHz == 1 && kMaxHz == 10'000);
static_assert(CountFromZero({Unseen::kKernel, Unseen::kUnsampled}));
static_assert(Is<void(const Context&, nanoseconds)>(&InterruptListener::OnInterrupt));
static_assert(std::default_initializable<ThreadInterrupter>);
static_assert(Is<Status(InterruptListener&)>(&ThreadInterrupter::RegisterThisThread));
static_assert(Is<void()>(&ThreadInterrupter::UnregisterThisThread));
static_assert(Is<Status(ThreadId, bool)>(&ThreadInterrupter::SetEnabled));
static_assert(Is<Result<Clock>(const InterruptOptions&)>(&ThreadInterrupter::Start));
static_assert(Is<void()>(&ThreadInterrupter::Stop));
static_assert(std::is_default_constructible_v<ScopedNoInterrupts>);

// A new pure virtual function would make this class abstract.
struct SmallestListener : InterruptListener {
  void OnInterrupt(const Context& /*context*/, nanoseconds /*weight*/) override {}
};
struct FullListener : SmallestListener {
  void OnUnseenTime(Unseen /*reason*/, nanoseconds /*time*/) override {}
  void OnFailure(const Error& /*error*/) override {}
};
static_assert(!std::is_abstract_v<SmallestListener> && std::has_virtual_destructor_v<FullListener>);

// ---- vm_profiler/profiler.h, vm_profiler/allocations.h and vm_profiler/interop.h ----

static_assert(Is<CodeMap&()>(&ProcessCodeMap));
static_assert(Is<Status(string_view)>(&RegisterThisThread) && Is<void()>(&UnregisterThisThread));
static_assert(Is<Status(ThreadId, bool)>(&SetThreadSampled));
static_assert(kLargestMaxDepth == 1 << 20 && kLargestBufferBytes == 1 << 30);
static_assert(Is<Status(const ProfilerOptions&)>(&StartProfiling));
static_assert(Is<Status()>(&PauseProfiling) && Is<Status()>(&ResumeProfiling));
static_assert(Is<Result<Profile>()>(&TakeSnapshot) && Is<Result<Profile>()>(&StopProfiling));
static_assert(Is<void(const Marker&)>(&AddMarker));
static_assert(std::is_constructible_v<ScopedMarker, string_view>);
static_assert(std::is_constructible_v<ScopedMarker, const char*, string&>);
static_assert(std::is_constructible_v<ScopedMarker, string_view, string_view, bool>);
static_assert(Is<void(string_view, int64_t, CounterUnit)>(&SetCounter));
static_assert(Is<void(string_view, string_view)>(&SetScriptSource));
static_assert(kLargestAllocationInterval == uint64_t{1} << 40);
static_assert(Is<Status(const AllocationOptions&)>(&StartAllocationSampling));
static_assert(Is<Status()>(&StopAllocationSampling));
static_assert(Is<void(const void*, size_t, string_view)>(&ReportAllocation));
static_assert(Is<void(const void*, const void*)>(&ReportMove));
static_assert(Is<void(const void*)>(&ReportFree) && Is<void(AddressRange)>(&ReportFreeRange));
static_assert(Is<Status()>(&StartPerfMap) && Is<void()>(&StopPerfMap));
static_assert(Is<Status(const void*)>(&RegisterEhFrame));
static_assert(Is<void(const void*)>(&DeregisterEhFrame));

// ---- vm_profiler/profile.h and vm_profiler/export.h ----

using FunctionKind = Profile::Function::Kind;
using Quality = Profile::Sample::Quality;

static_assert(kIsEnumOf<ModuleIndex, uint32_t> && Raw(ModuleIndex::kNone) == UINT32_MAX);
static_assert(kIsEnumOf<StackIndex, uint32_t> && Raw(StackIndex::kNone) == UINT32_MAX);
static_assert(kIsEnumOf<TypeIndex, uint32_t> && Raw(TypeIndex::kNone) == UINT32_MAX);
static_assert(kIsEnumOf<LabelSetIndex, uint32_t> && Raw(LabelSetIndex::kEmpty) == 0);
static_assert(kIsEnumOf<FunctionIndex, uint32_t> && kIsEnumOf<FrameIndex, uint32_t>);
static_assert(kIsEnumOf<AllocationId, uint64_t>);
static_assert(CountFromZero({CounterUnit::kNumber, CounterUnit::kBytes}));
static_assert(CountFromZero({FunctionKind::kNative, FunctionKind::kScript, FunctionKind::kStub,
                             FunctionKind::kNote, FunctionKind::kUnnamedNative}));
static_assert(CountFromZero({Profile::Metric::kTime, Profile::Metric::kAllocatedBytes,
                             Profile::Metric::kLiveBytes}));
static_assert(CountFromZero({Quality::kComplete, Quality::kIncomplete, Quality::kNoStack}));
static_assert(CountFromZero({Profile::Heap::kNative, Profile::Heap::kManaged}));
static_assert(std::semiregular<Profile> && std::totally_ordered<Profile::Function> &&
              std::totally_ordered<Profile::Frame>);
static_assert(std::is_same_v<Profile::LabelSet, std::map<string, string, std::less<>>>);
static_assert(Is<int64_t() const>(&Profile::Allocation::estimated_bytes));
static_assert(Is<Profile::Counts&(const Profile::Counts&)>(&Profile::Counts::operator+=));
static_assert(HasOverload<const Profile::Module&(ModuleIndex) const>(&Profile::operator[]));
static_assert(HasOverload<const Profile::Function&(FunctionIndex) const>(&Profile::operator[]));
static_assert(HasOverload<const Profile::Frame&(FrameIndex) const>(&Profile::operator[]));
static_assert(HasOverload<const Profile::Stack&(StackIndex) const>(&Profile::operator[]));
static_assert(HasOverload<const Profile::LabelSet&(LabelSetIndex) const>(&Profile::operator[]));
static_assert(HasOverload<const string&(TypeIndex) const>(&Profile::operator[]));
static_assert(Is<vector<FrameIndex>(StackIndex) const>(&Profile::FramesOf));
static_assert(Is<Profile(const Profile&, string_view, string_view)>(&CutToLabel));
static_assert(Is<Profile(const Profile&)>(&NameNativeCode));
static_assert(CountFromZero({Format::kFolded, Format::kHtml, Format::kFirefox, Format::kFirefoxGzip,
                             Format::kPprof, Format::kCpuProfile}));
static_assert(Is<Result<Format>(string_view)>(&FormatForPath));
static_assert(Is<Status(const Profile&, Format, std::ostream&)>(&Export));
static_assert(Is<string(const Profile&)>(&Summarize));
static_assert(Is<Status(const string&)>(&CheckProfilePath));
static_assert(Is<Status(const Profile&, const string&)>(&SaveProfile));

// ---- vm_profiler/verifier.h ----

using Unwinder = VerifyOptions::Unwinder;

static_assert(CountFromZero({Unwinder::kRules, Unwinder::kFramePointers}));
static_assert(Is<bool() const>(&VerifyReport::exact));
static_assert(HasOverload<std::ostream&(std::ostream&, const VerifyReport&)>(&operator<<));
static_assert(
    Is<Result<VerifyReport>(const std::function<void()>&, const VerifyOptions&)>(&Verify));
static_assert(Is<void(const std::function<void()>&)>(&RunUnverified));

// ---- The members of each struct ----

void CheckCodeMapStructs() {
  CheckMembers(Member(&Error::code, ErrorCode::kSystem), Member(&Error::message, string("b")));
  CheckMembers(Member(&AddressRange::start, kAddress), Member(&AddressRange::size, size_t{2}));
  CheckMembers(Member(&Cfa::kind, Cfa::Kind::kLoaded), Member(&Cfa::base, kRbx),
               Member(&Cfa::offset, 3), Member(&Cfa::addend, 4));
  CheckMembers(Member(&Location::kind, Location::Kind::kAtRegister), Member(&Location::base, kRbx),
               Member(&Location::offset, 3));
  CheckMembers(Member(&InterpreterSlots::function, kSlot),
               Member(&InterpreterSlots::position, Location::In(kRbx)),
               Member(&InterpreterSlots::position_shift, uint8_t{1}),
               Member(&InterpreterSlots::bias, 4));
  CheckMembers(
      Member(&UnwindRule::cfa, Cfa::At(kRbp, 16)), Member(&UnwindRule::return_address, kSlot),
      Member(&UnwindRule::registers, std::array<Location, 16>()),
      Member(&UnwindRule::interpreter, InterpreterSlots{.bias = 1}),
      Member(&UnwindRule::signal_frame, false), Member(&UnwindRule::return_address_signed, true));
  CheckMembers(Member(&UnwindTable::Row::start, kOffset),
               Member(&UnwindTable::Row::rule, optional(kEntryRule)));
  CheckMembers(Member(&LinkRegisters::caller_sp, kR8), Member(&LinkRegisters::return_address, kR9),
               Member(&LinkRegisters::frame_pointer, kR10));
  CheckMembers(Member(&SourcePosition::line, 1U), Member(&SourcePosition::column, 2U));
  CheckMembers(Member(&SourceFunction::name, string("a")),
               Member(&SourceFunction::file, string("b")), Member(&SourceFunction::line, 3U));
  CheckMembers(Member(&InlinedCall::callee, SourceFunction{"f"}),
               Member(&InlinedCall::call_site, SourcePosition{1, 2}),
               Member(&InlinedCall::caller, InlinedCallIndex{3}));
  CheckMembers(Member(&PositionRow::start, kOffset),
               Member(&PositionRow::position, SourcePosition{1, 2}),
               Member(&PositionRow::inlined_call, InlinedCallIndex{3}));
  CheckMembers(Member(&Region::range, kRange), Member(&Region::function, SourceFunction{"f"}),
               Member(&Region::tier, Tier::kStub), Member(&Region::rules, UnwindTable()),
               Member(&Region::positions, vector<PositionRow>()),
               Member(&Region::inlined_calls, vector<InlinedCall>()),
               Member(&Region::replaces_interpreted_frame, true));
  CheckMembers(Member(&SourceFrame::function, SourceFunction{"f"}),
               Member(&SourceFrame::position, SourcePosition{1, 2}));
  CheckMembers(Member(&CodeLocation::region, RegionId{1}), Member(&CodeLocation::offset, kOffset));
  CheckMembers(Member(&LocationDescription::tier, Tier::kStub),
               Member(&LocationDescription::frames, vector<SourceFrame>(1)));
  CheckMembers(Member(&ImportedRules::rules, UnwindTable()),
               Member(&ImportedRules::skipped, vector<Error>(1)));
  CheckMembers(Member(&PlacedRules::range, kRange), Member(&PlacedRules::rules, UnwindTable()));
  CheckMembers(Member(&InferOptions::Entry::offset, kOffset),
               Member(&InferOptions::Entry::rule, kEntryRule));
  CheckMembers(Member(&InferOptions::entries, vector<InferOptions::Entry>()),
               Member(&InferOptions::callees_pop_arguments, false),
               Member(&InferOptions::first_call_builds_frame, true),
               Member(&InferOptions::supplied, UnwindTable()));
  CheckMembers(Member(&InferredRules::rules, UnwindTable()),
               Member(&InferredRules::instructions, size_t{2}),
               Member(&InferredRules::unsure_instructions, size_t{3}),
               Member(&InferredRules::corrected, vector<CodeOffset>(1)));
}

void CheckProfilerStructs() {
  CheckMembers(Member(&Context::registers, Registers()), Member(&Context::signal_stack, kRange),
               Member(&Context::ucontext, kAddress.As<void>()));
  CheckMembers(
      Member(&Stack::Checkpoint::interpreted_frames, kAddress.As<const InterpretedFrame>()),
      Member(&Stack::Checkpoint::exit_frames, kAddress.As<const ExitFrame>()),
      Member(&Stack::Checkpoint::labels, kAddress.As<const Label>()),
      Member(&Stack::Checkpoint::unwalkable_depth, 4U));
  CheckMembers(Member(&Frame::location, CodeLocation{RegionId{1}}),
               Member(&Frame::address, kAddress), Member(&Frame::kind, Frame::Kind::kCaller),
               Member(&Frame::link, Frame::Link::kGap), Member(&Frame::replaced, true));
  CheckMembers(Member(&WalkResult::frame_count, size_t{1}),
               Member(&WalkResult::end, WalkEnd::kBadRule), Member(&WalkResult::complete, true));
  CheckMembers(Member(&InterruptOptions::clock, Clock::kWall), Member(&InterruptOptions::hz, 2U),
               Member(&InterruptOptions::signal, 3));
  CheckMembers(Member(&ProfilerOptions::clock, Clock::kWall), Member(&ProfilerOptions::hz, 2U),
               Member(&ProfilerOptions::signal, 3), Member(&ProfilerOptions::max_depth, size_t{4}),
               Member(&ProfilerOptions::buffer_bytes, size_t{5}),
               Member(&ProfilerOptions::keep_last, nanoseconds(6)),
               Member(&ProfilerOptions::name_native_code, false),
               Member(&ProfilerOptions::read_jit_listings, true));
  CheckMembers(Member(&Marker::name, string_view("a")), Member(&Marker::detail, string_view("b")),
               Member(&Marker::start, optional(std::chrono::steady_clock::now())),
               Member(&Marker::with_stack, true));
  CheckMembers(Member(&AllocationOptions::interval, uint64_t{1}),
               Member(&AllocationOptions::seed, optional<uint64_t>(2)),
               Member(&AllocationOptions::native, false), Member(&AllocationOptions::managed, true),
               Member(&AllocationOptions::repeat_live_blocks, false));
  CheckMembers(Member(&VerifyOptions::code_map, kAddress.As<const CodeMap>()),
               Member(&VerifyOptions::unwinder, Unwinder::kFramePointers),
               Member(&VerifyOptions::max_steps, uint64_t{3}),
               Member(&VerifyOptions::max_depth, size_t{4}),
               Member(&VerifyOptions::check_walk,
                      std::function<string_view(span<const Frame>, const WalkResult&)>()));
  CheckMembers(
      Member(&Mismatch::location, CodeLocation{RegionId{1}}), Member(&Mismatch::place, string("b")),
      Member(&Mismatch::disassembly, string("c")), Member(&Mismatch::rule, optional(kEntryRule)),
      Member(&Mismatch::problem, string("e")), Member(&Mismatch::expected, vector<string>(1)),
      Member(&Mismatch::actual, vector<string>(2)), Member(&Mismatch::steps, uint64_t{8}));
  CheckMembers(Member(&RegionCoverage::Instruction::offset, kOffset),
               Member(&RegionCoverage::Instruction::size, size_t{2}),
               Member(&RegionCoverage::Instruction::disassembly, string("c")));
  CheckMembers(
      Member(&RegionCoverage::region, RegionId{1}), Member(&RegionCoverage::name, string("b")),
      Member(&RegionCoverage::tier, Tier::kJit), Member(&RegionCoverage::reached_count, size_t{4}),
      Member(&RegionCoverage::never_reached, vector<RegionCoverage::Instruction>(1)));
  CheckMembers(Member(&VerifyReport::steps, uint64_t{1}),
               Member(&VerifyReport::exact_steps, uint64_t{2}),
               Member(&VerifyReport::mismatches, vector<Mismatch>()),
               Member(&VerifyReport::coverage, vector<RegionCoverage>()),
               Member(&VerifyReport::stopped_early, string("e")));
}

void CheckProfileStructs() {
  CheckMembers(Member(&Profile::Module::path, string("a")),
               Member(&Profile::Module::build_id, vector<uint8_t>(1)),
               Member(&Profile::Module::file, decltype(Profile::Module::file)()));
  CheckMembers(Member(&Profile::Function::name, string("a")),
               Member(&Profile::Function::file, string("b")), Member(&Profile::Function::line, 3U),
               Member(&Profile::Function::kind, FunctionKind::kNote),
               Member(&Profile::Function::module, ModuleIndex{4}));
  CheckMembers(Member(&Profile::Frame::function, FunctionIndex{1}),
               Member(&Profile::Frame::position, SourcePosition{1, 2}),
               Member(&Profile::Frame::tier, Tier::kJit), Member(&Profile::Frame::inline_depth, 4U),
               Member(&Profile::Frame::inlined_into, FunctionIndex{2}),
               Member(&Profile::Frame::address, uint64_t{6}));
  CheckMembers(Member(&Profile::Stack::caller, StackIndex{1}),
               Member(&Profile::Stack::frame, FrameIndex{2}));
  CheckMembers(Member(&Profile::Sample::time, nanoseconds(1)),
               Member(&Profile::Sample::weight, int64_t{2}),
               Member(&Profile::Sample::stack, StackIndex{1}),
               Member(&Profile::Sample::quality, Quality::kNoStack),
               Member(&Profile::Sample::end, WalkEnd::kBadRule),
               Member(&Profile::Sample::labels, LabelSetIndex{2}),
               Member(&Profile::Sample::cpu_time, nanoseconds(7)));
  CheckMembers(Member(&Profile::Marker::name, string("a")),
               Member(&Profile::Marker::detail, string("b")),
               Member(&Profile::Marker::start, nanoseconds(3)),
               Member(&Profile::Marker::end, optional(nanoseconds(4))),
               Member(&Profile::Marker::stack, StackIndex{1}),
               Member(&Profile::Marker::labels, LabelSetIndex{2}));
  CheckMembers(Member(&Profile::Allocation::id, AllocationId{1}),
               Member(&Profile::Allocation::time, nanoseconds(2)),
               Member(&Profile::Allocation::freed_at, optional(nanoseconds(3))),
               Member(&Profile::Allocation::size, uint64_t{4}),
               Member(&Profile::Allocation::count, 2.5),
               Member(&Profile::Allocation::stack, StackIndex{1}),
               Member(&Profile::Allocation::labels, LabelSetIndex{2}),
               Member(&Profile::Allocation::type, TypeIndex{3}),
               Member(&Profile::Allocation::heap, Profile::Heap::kManaged),
               Member(&Profile::Allocation::complete, false),
               Member(&Profile::Allocation::carried_over, true));
  CheckMembers(Member(&Profile::Free::id, AllocationId{1}),
               Member(&Profile::Free::time, nanoseconds(2)));
  CheckMembers(Member(&Profile::Counts::interrupts, uint64_t{1}),
               Member(&Profile::Counts::lost_to_full_buffer, uint64_t{2}),
               Member(&Profile::Counts::lost_to_overload, uint64_t{3}));
  CheckMembers(Member(&Profile::Thread::id, ThreadId{1}),
               Member(&Profile::Thread::name, string("b")),
               Member(&Profile::Thread::samples, vector<Profile::Sample>()),
               Member(&Profile::Thread::counts, Profile::Counts()),
               Member(&Profile::Thread::failure, string("e")),
               Member(&Profile::Thread::markers, vector<Profile::Marker>()),
               Member(&Profile::Thread::serial, uint64_t{7}),
               Member(&Profile::Thread::allocations, vector<Profile::Allocation>(1)));
  CheckMembers(Member(&Profile::Counter::Point::time, nanoseconds(1)),
               Member(&Profile::Counter::Point::value, int64_t{2}));
  CheckMembers(Member(&Profile::Counter::unit, CounterUnit::kBytes),
               Member(&Profile::Counter::points, vector<Profile::Counter::Point>(1)));
  CheckMembers(Member(&Profile::program, string("a")), Member(&Profile::process_id, int64_t{2}),
               Member(&Profile::clock, Clock::kWall), Member(&Profile::interval, nanoseconds(4)),
               Member(&Profile::start_time, std::chrono::system_clock::now()),
               Member(&Profile::duration, nanoseconds(6)),
               Member(&Profile::modules, vector<Profile::Module>()),
               Member(&Profile::functions, vector<Profile::Function>()),
               Member(&Profile::frames, vector<Profile::Frame>()),
               Member(&Profile::stacks, vector<Profile::Stack>()),
               Member(&Profile::label_sets, vector<Profile::LabelSet>()),
               Member(&Profile::threads, vector<Profile::Thread>()),
               Member(&Profile::counters, std::map<string, Profile::Counter, std::less<>>()),
               Member(&Profile::script_sources, std::map<string, std::shared_ptr<const string>>()),
               Member(&Profile::metric, Profile::Metric::kLiveBytes),
               Member(&Profile::allocation_interval, uint64_t{16}),
               Member(&Profile::lost_allocations, uint64_t{17}),
               Member(&Profile::types, vector<string>(1)),
               Member(&Profile::earlier_frees, vector<Profile::Free>(1)));
}

// ---- Behavior ----

void CheckDefaults() {
  const ProfilerOptions profiler;
  Check(profiler.clock == Clock::kCpu && profiler.hz == 1000 && profiler.signal == 0);
  Check(profiler.max_depth == kDefaultMaxDepth && profiler.keep_last == nanoseconds(0));
  Check(profiler.name_native_code && !profiler.read_jit_listings);
  const InterruptOptions interrupts;
  Check(interrupts.clock == Clock::kCpu && interrupts.hz == 1000 && interrupts.signal == 0);
  const AllocationOptions allocations;
  Check(allocations.interval == 512 << 10 && !allocations.seed);
  Check(allocations.native && allocations.managed && allocations.repeat_live_blocks);
  const VerifyOptions verifier;
  Check(verifier.code_map == nullptr && verifier.unwinder == Unwinder::kRules);
  Check(verifier.max_steps == UINT64_MAX && verifier.max_depth == kDefaultMaxDepth);
  Check(Region().tier == Tier::kBaseline && Profile().label_sets.size() == 1);
  Check(PositionRow().inlined_call == InlinedCallIndex::kNone);
  Check(InlinedCall().caller == InlinedCallIndex::kNone);
}

void CheckTexts() {
  Check(ToHex(31) == "0x1f" && ToString(Tier::kBaseline) == "baseline");
  Check(ToString(WalkEnd::kTooDeep) == "too deep" && ToString(Clock::kTaskClock) == "task clock");
  Check(ToString(layouts::FramePointerBody()) == "cfa=rbp+16 ra=[cfa-8] rbp=[cfa-16]");
}

// Programs compare rules with ==, so equal rules must stay equal wherever they came from.
void CheckRulesFromEachSourceAreEqual() {
  // push rbp; mov rbp, rsp; call rdi; pop rbp; ret
  constexpr std::array<uint8_t, 8> kCode = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
  // clang-format off
  constexpr std::array<uint8_t, 68> kEhFrame = {
      // A CIE with absolute pointers, in which the CFA is rsp+8 and the return address below it.
      20, 0, 0, 0,  0, 0, 0, 0,  1, 'z', 'R', 0,  1, 0x78, 16,  1, 0,  0x0c, 7, 8,  0x90, 1,  0, 0,
      // An FDE for 8 bytes at kAddress.
      36, 0, 0, 0,  28, 0, 0, 0,  0, 0x10, 0, 0, 0, 0, 0, 0,  8, 0, 0, 0, 0, 0, 0, 0,  0,
      // Its rows for offsets 1, 4 and 7, padding, and the zero length that ends the section.
      0x41, 0x0e, 16, 0x86, 2,  0x43, 0x0d, 6,  0x43, 0x0c, 7, 8, 0xc6,  0, 0,  0, 0, 0, 0};
  // clang-format on
  asmjit::CodeHolder holder;
  holder.init(asmjit::Environment::host());
  RuleAssembler assembler(&holder);
  assembler.push(asmjit::x86::rbp);
  assembler.mov(asmjit::x86::rbp, asmjit::x86::rsp);
  assembler.call(asmjit::x86::rdi);
  assembler.pop(asmjit::x86::rbp);
  assembler.ret();

  const vector starts = {CodeOffset{0}, CodeOffset{1}, CodeOffset{4}, CodeOffset{7}};
  const UnwindTable built = Builder().Add(layouts::FramePointerFunction(), starts).Build().value();
  const UnwindTable inferred = InferRules(kCode, kAddress).value().rules;
  const UnwindTable imported = ImportEhFrame(kEhFrame, Address(), {kAddress, 8}).value().rules;
  for (const UnwindTable& table : {built, inferred, imported, assembler.Rules().value()}) {
    CodeMap map;
    Check(map.Add({.range = {kAddress, 8}, .rules = table}).ok());
    Check(table.RuleAt(CodeOffset{0}) == layouts::AtEntry());
    Check(table.RuleAt(CodeOffset{4}) == layouts::FramePointerBody());
    Check(CodeMap::Reader(map).RuleAt(kAddress + 4) == layouts::FramePointerBody());
  }
  Check(layouts::AtEntry() == kEntryRule && layouts::FramelessLeaf() == Layout{kEntryRule});
  Check(layouts::FixedSizeFrame(24).at(1).cfa == Cfa::At(kRsp, 32));
}

Address LibcFunction() { return Address::Of(dlsym(RTLD_DEFAULT, "qsort")); }

// This must be the first use of the process's code map, or an earlier one could hide a failure.
void CheckProfiler() {
  StartProfiling().OrAbort();
  Check(CodeMap::Reader(ProcessCodeMap()).RuleAt(LibcFunction()) == layouts::AtEntry());
  Check(CodeMap::Reader(ProcessCodeMap()).Find(LibcFunction()).has_value());
  Check(StartProfiling({.clock = Clock::kWall, .hz = 10}).error().code == ErrorCode::kWrongState);
  RegisterThisThread().OrAbort();
  // The default options ask for malloc, which this program has no hooks for.
  Check(!StartAllocationSampling().ok());
  StartAllocationSampling({.interval = 1, .native = false}).OrAbort();
  {
    const ScopedLabel label(ThisThreadStacks().current(), "tenant", "blue");
    AddMarker({.name = "Collect", .detail = "young", .with_stack = true});
    ReportAllocation(&label, 40, "Array");
  }
  SetCounter("files", 3);

  const Profile profile = CutToLabel(StopProfiling().value(), "tenant", "blue");
  const auto thread = std::ranges::find(profile.threads, ThisThreadId(), &Profile::Thread::id);
  Check(thread != profile.threads.end());
  const Profile::Marker& marker = thread->markers.at(0);
  Check(marker.name == "Collect" && profile[marker.labels].at("tenant") == "blue");
  Check(profile[profile[profile.FramesOf(marker.stack).at(0)].function].name == "_start");
  const Profile::Allocation& allocation = thread->allocations.at(0);
  Check(allocation.estimated_bytes() == 40 && profile[allocation.type] == "Array");
  Check(profile.counters.at("files").points.back().value == 3);
}

void CheckOwnMap() {
  static CodeMap map;
  static const ThreadStacks& stacks = ThisThreadStacks();
  static WalkResult result;
  const NativeModules modules(map);
  Check(CodeMap::Reader(map).RuleAt(LibcFunction()) == layouts::AtEntry());
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t*, void* ucontext) {
    std::array<Frame, 32> frames;
    result = Walk(CodeMap::Reader(map), ContextFromSignal(ucontext), stacks, frames);
  };
  Check(sigaction(SIGUSR1, &action, nullptr) == 0 && raise(SIGUSR1) == 0);
  Check(result.complete && result.end == WalkEnd::kRoot && result.frame_count > 3);
}

void CheckVerifier() {
  const VerifyReport report = Verify([] {}).value();
  std::ostringstream text;
  text << report;
  Check(report.exact() && text.str().find("exact at ") != string::npos);
}

void CheckRetry() {
  int calls = 0;
  const auto succeed_third_time = [&calls] {
    errno = EINTR;
    ++calls;
    return calls < 3 ? -1 : calls;
  };
  Check(RetryIfInterrupted(succeed_third_time) == 3);
}

}  // namespace

int main() {
  CheckProfiler();
  CheckCodeMapStructs();
  CheckProfilerStructs();
  CheckProfileStructs();
  CheckDefaults();
  CheckTexts();
  CheckRulesFromEachSourceAreEqual();
  CheckOwnMap();
  CheckVerifier();
  CheckRetry();
}
