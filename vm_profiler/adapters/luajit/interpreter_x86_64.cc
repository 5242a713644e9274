#include <algorithm>
#include <array>

#include "codemap/infer/infer.h"
#include "vm_profiler/adapters/luajit/interpreter.h"
#include "vm_profiler/native_modules.h"
#include "vm_profiler/profiler.h"

namespace vmp::luajit_adapter {
namespace {

using Bytes = std::span<const uint8_t>;

constexpr uint8_t kFrameSize = 80;
constexpr uint8_t kTraceSaveArea = 16;  // Beneath the frame, while a trace runs.

// The interpreter has no symbols to give its bounds, but its unwind data has one rule for all of
// it.
AddressRange ExtentOf(const CodeMap::Reader& code, Address inside, const UnwindRule& rule) {
  Address start = inside;
  Address end = inside;
  while (code.RuleAt(start - 1) == rule) start = start - 1;
  while (code.RuleAt(end) == rule) end = end + 1;
  return {start, end - start};
}

size_t Find(Bytes code, std::initializer_list<uint8_t> pattern, size_t from = 0) {
  return static_cast<size_t>(std::ranges::search(code.subspan(from), pattern).begin() -
                             code.begin());
}

// The subroutine that lets built-ins run the collector pops its own return address before it calls
// that. A walk does not believe in a caller that takes no stack, so there the subroutine counts as
// part of the interpreter. A caller's rule is that of its call's last byte.
bool IsCallFromEmptyFrame(Bytes code, size_t offset, const UnwindRule& rule) {
  constexpr uint8_t kCall = 0xe8;
  constexpr size_t kOperandSize = 4;
  return rule.cfa == Cfa::At(Register::kRsp, 0) && offset >= kOperandSize &&
         code[offset - kOperandSize] == kCall;
}

// The exit handler runs beneath a trace's spill slots, of which there may be any number. It has the
// lua_State in rbp, and the interpreter's frame holds that in its third word, so this searches up.
Cfa SearchForFrame(UnwindTableBuilder& builder) {
  constexpr auto kSearch = std::to_array<uint8_t>(
      {0x77, 0x90,      0x02,                       // rsp + 272, which is above the saved registers
       0x12, 0x23,      16,   0x06, 0x76, 0, 0x29,  // again: is [that + 16] rbp?
       0x28, 5,         0,                          // if so, skip the next line
       0x23, 16,        0x2f, 0xf1, 0xff,           // add 16, and go again
       0x23, kFrameSize});
  return Cfa::Computed(builder.AddExpression(kSearch));
}

}  // namespace

Result<Interpreter> RegisterInterpreter(Address inside) {
  const Error unknown = InvalidArgument(
      "only native frames are recorded, since this build of LuaJIT has an interpreter of an "
      "unknown shape");
  // The process's own map has native rules only while a profile is taken inside the process.
  CodeMap native_code;
  const NativeModules modules(native_code);
  const CodeMap::Reader reader(native_code);
  const std::optional<UnwindRule> body = reader.RuleAt(inside);
  if (!body || body->cfa != Cfa::At(Register::kRsp, kFrameSize)) return unknown;
  UnwindRule in_trace = body->With(Register::kR12, Location::AtCfa(-kFrameSize))
                            .With(Register::kR13, Location::AtCfa(-kFrameSize - kWordSize));
  in_trace.cfa.offset += kTraceSaveArea;

  const AddressRange range = ExtentOf(reader, inside, *body);
  const Bytes code(range.start.As<const uint8_t>(), range.size);
  const size_t exit_handler =
      Find(code, {0x41, 0x55, 0x41, 0x54, 0x41, 0x53, 0x41, 0x52});       // push r13 to r10
  const size_t has_state = Find(code, {0x48, 0x89, 0xe6}, exit_handler);  // mov rsi, rsp
  const size_t trace_exit =
      Find(code, {0x48, 0x8d, 0x4c, 0x24, kTraceSaveArea}, has_state);  // lea rcx, [rsp + 16]
  // The jump into a trace is not a dispatch, though the handler that follows it would suggest so.
  const std::initializer_list<uint8_t> enter_trace = {
      0x4c, 0x89, 0x6c, 0x24, 8, 0xff, 0xe0};  // mov [rsp + 8], r13; jmp rax
  const size_t next_handler = Find(code, enter_trace) + enter_trace.size();
  if (trace_exit == code.size() || next_handler >= code.size()) return unknown;
  const Result<InferredRules> inferred =
      InferRules(code, range.start,
                 {.entries = {{static_cast<CodeOffset>(inside - range.start), *body},
                              {static_cast<CodeOffset>(next_handler), *body},
                              {static_cast<CodeOffset>(trace_exit), in_trace}}});
  if (!inferred.ok()) return inferred.error();

  // Where inference is unsure, a gap would let the wrong rule beneath show through. This rule reads
  // address zero instead, so that the walk ends and says so.
  UnwindTableBuilder builder;
  const UnwindRule unsure{
      Cfa::At(Register::kRsp, kWordSize),
      Location::AtComputed(builder.AddExpression(std::array<uint8_t, 1>{0x30}))};
  UnwindRule in_exit = in_trace;
  in_exit.provenance = Provenance::kVm;
  in_exit.cfa = SearchForFrame(builder);
  for (uint32_t offset = 0; offset < code.size(); ++offset) {
    UnwindRule rule = inferred->rules.RuleAt(CodeOffset{offset}).value_or(unsure);
    if (IsCallFromEmptyFrame(code, offset, rule)) rule = *body;
    if (exit_handler <= offset && offset < trace_exit)
      rule = offset >= has_state ? in_exit : unsure;
    builder.Add(CodeOffset{offset}, rule);
  }
  const Result<UnwindTable> rules = builder.Build();
  if (!rules.ok()) return rules.error();
  const Result<RegionId> id =
      ProcessCodeMap().AddOverride({range, {"LuaJIT interpreter"}, Tier::kStub, rules.value()});
  if (!id.ok()) return id.error();
  return Interpreter{range, in_trace};
}

}  // namespace vmp::luajit_adapter
