#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "jit_test_vm/language/script_error.h"

namespace jit_test_vm {

inline constexpr size_t kMaxArguments = 64;
inline constexpr size_t kMaxRegisters = 1024;

// One of a function's virtual registers. Its parameters come first.
using Reg = uint16_t;

enum class Op : uint8_t {
  kInteger,      // a = k
  kFunction,     // a = function number k
  kMove,         // a = b
  kLoadGlobal,   // a = global number k
  kStoreGlobal,  // global number k = b
  kAdd,          // a = b + c, and likewise down to kNotEqual
  kSubtract,
  kMultiply,
  kDivide,
  kRemainder,
  kLess,
  kLessOrEqual,
  kEqual,
  kNotEqual,
  kJump,         // Forward to instruction k.
  kJumpIfZero,   // The same, if b is zero.
  kLoop,         // Back to instruction k.
  kCheckCallee,  // Fails unless b is a function. It comes before each indirect call.
  kCall,         // a = callee(the `count` registers from c on)
  kTailCall,     // return callee(the same)
  kReturn,       // return b
  kTrace,        // Publishes the TraceEvent in k.
};

struct Instruction {
  // A direct call has the callee's number in k. An indirect call has this in k, and the callee in
  // b.
  static constexpr int64_t kIndirect = -1;

  Op op;
  Reg a = 0, b = 0, c = 0;
  uint8_t count = 0;
  int64_t k = 0;
  SourcePosition at;
};

// What a program does, in its own terms. A traced program publishes these as it goes, so that the
// verifier can keep a script-level stack that owes nothing to the profiler.
struct TraceEvent {
  enum class Kind : uint32_t {  // As wide as `value`, so that the event has no padding.
    kNone,
    kEntered,   // Function number `value` has begun.
    kCalling,   // The function is about to call, from line `value`.
    kReturned,  // The call has returned.
    kLeaving,   // The function is about to return, or to make a tail call.
    kResuming,  // Coroutine number `value` is about to run.
    kYielding,  // The coroutine is about to yield or finish.
    kFailing,   // An error is about to end every activation.
  };

  Kind kind = Kind::kNone;
  uint32_t value = 0;
};

struct Bytecode {
  std::string name;
  SourcePosition at;
  size_t parameter_count = 0;
  size_t register_count = 0;
  std::vector<Instruction> instructions;
};

struct Program {
  std::string file;
  // Function number 0 is the top level. The host's functions are numbered after these.
  std::vector<Bytecode> functions;
  size_t global_count = 0;
};

vmp::Result<Program> CompileProgram(const std::string& file, std::string_view source,
                                    std::span<const std::string_view> host_functions, bool traced);

}  // namespace jit_test_vm
