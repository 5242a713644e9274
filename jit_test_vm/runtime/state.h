// The structures that the runtime shares with generated code.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <span>
#include <string_view>

#include "jit_test_vm/language/bytecode.h"
#include "jit_test_vm/runtime/value.h"
#include "vm_profiler/stacks.h"

namespace jit_test_vm {

class Vm;
class HostCall;
struct Code;
struct HeapFrame;

using Arguments = std::span<const Value>;

// The errors that instructions raise.
enum class Fault : uint8_t {
  kNotAnInteger,
  kOverflow,
  kDivisionByZero,
  kNotAFunction,
  kStackOverflow
};

struct State {
  Value MakeTailCall(Function& callee, Arguments arguments) {
    pending_callee = &callee;
    pending_count = arguments.size();
    // The arguments may be those of the last pending call.
    if (!arguments.empty())
      std::memmove(pending_arguments.data(), arguments.data(), arguments.size_bytes());
    return Value::TailCall();
  }

  // The stack limit leaves room for one more frame, and for the native code that it calls, such as
  // the compiler.
  void SwitchTo(vmp::Stack& new_stack) {
    constexpr size_t kReserve = size_t{128} << 10;
    constexpr size_t kMostUsed = size_t{64} << 20;  // Even if the system sets no limit.
    stack = &new_stack;
    stack_limit = new_stack.bounds.end() - std::min(new_stack.bounds.size, kMostUsed) + kReserve;
  }

  Vm* vm = nullptr;
  vmp::Stack* stack = nullptr;  // The stack that is running.
  vmp::Address stack_limit;
  // The position of the latest call, at which errors that arise in a host function are reported.
  SourcePosition call_site;
  std::atomic<TraceEvent> trace;
  size_t resume_at = 0;

  Function* pending_callee = nullptr;
  size_t pending_count = 0;
  std::array<Value, kMaxArguments> pending_arguments;

  HeapFrame* frame = nullptr;  // The chain interpreter's newest.
};

// What the exit and bridge stubs call.
using NativeEntry = Value (*)(State& state, Function& callee, const Value* arguments,
                              size_t count) noexcept;

// The part of a function that generated code reads.
struct CallTarget {
  static constexpr int32_t kAnyCount = -1;

  vmp::Address entry;           // For a call with `parameter_count` arguments.
  vmp::Address mismatch_entry;  // For a call with any other number.
  NativeEntry native = nullptr;
  int32_t parameter_count = kAnyCount;
  int64_t heat = 0;  // Calls, and turns of loops in baseline code, since the last change of tier.
};

struct HostFunction {
  std::string_view name;
  int32_t parameter_count;
  Value (*run)(HostCall& call);
};

// What the interpreter has seen at one instruction.
struct Feedback {
  // At a kCheckCallee, the first callee that was seen.
  Function* callee = nullptr;
  bool saw_other_callees = false;
  int64_t loop_turns = 0;
};

struct Function : CallTarget {
  std::string_view name;
  // A host function has only this set. A script function has only the members after it.
  const HostFunction* host = nullptr;

  const Bytecode* bytecode = nullptr;
  std::vector<Feedback> feedback;  // By instruction.
  vmp::RegionId bytecode_region = vmp::RegionId::kNone;
  Code* code = nullptr;               // Null while it is interpreted.
  std::map<size_t, Code*> loop_code;  // For on-stack replacement, by the loop's first instruction.
  HeapFrame* free_frames = nullptr;  // Those that its calls have finished with, linked by `caller`.
  // The same facts as `bytecode` has, in a form that a frame chain can read.
  struct Source {
    const Instruction* code = nullptr;
    const char* name = nullptr;
    const char* file = nullptr;
    uint32_t line = 0;
  } source;
};

inline vmp::SourceFunction SourceOf(const Program& program, const Function& function) {
  return {function.bytecode->name, program.file, function.bytecode->at.line};
}

}  // namespace jit_test_vm
