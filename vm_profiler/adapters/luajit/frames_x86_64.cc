// A frame is its base in the Lua stack. The function is two slots below that, and the link to the
// caller is one below: either the caller's pc, or a distance with a type in its low three bits.
//
// Besides `frame`, the expressions keep `thread`, the lua_State; `cframe`, the interpreter's
// machine frame that runs it; and `ip`, which is just past the frame's current instruction, or
// zero.
#include "vm_profiler/adapters/luajit/frames.h"
#include "vm_profiler/adapters/luajit/layout.h"
#include "vm_profiler/adapters/luajit/names.h"

namespace vmp::luajit_adapter {
namespace {

// Entries are reused but never freed, since a sample may be reading them.
struct ShownState {
  std::atomic<Address> global_state;
  ShownState* next;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local std::atomic<ShownState*> shown_states{
    nullptr};

std::atomic<Address>& FreeEntry() {
  for (ShownState* entry = shown_states; entry != nullptr; entry = entry->next) {
    if (entry->global_state == Address()) return entry->global_state;
  }
  shown_states = new ShownState{Address(), shown_states};
  return shown_states.load()->global_state;
}

// Sets `thread` to the one whose machine frame is the nearest above `lowest`, or to zero. The stack
// of any thread but the first ends at its thread pointer.
constexpr const char* kFindThread = R"(
  thread = 0;
  cframe = thread_pointer > lowest ? thread_pointer : lowest + 0x40000000;
  entry = [thread_pointer + SHOWN_STATES];
  while (entry) {
    count = [entry] ? 2 : 0;
    while (count) {
      value = [[entry] + (count == 2 ? RUNNING_THREAD : MAIN_THREAD)];
      at = readable(value + CFRAME) ? [value + CFRAME] & ~3 : 0;
      if (at >= lowest && at < cframe) { thread = value; cframe = at; global = [entry] }
      count = count - 1
    }
    entry = [entry + 8]
  }
)";

// The compiler and the parser run in machine frames that have no Lua frame.
constexpr const char* kSkipProtectedCalls = R"(
  while (cframe && i32[cframe + SAVED_RESULT_COUNT] < 0) { cframe = [cframe + SAVED_CFRAME] & ~3 }
)";

// Each of these gives an expression.
std::string IsInStack(const std::string& base) {
  return "(" + base + " > [thread + STACK] + 16 && " + base + " < [thread + STACK_END] + 128)";
}
std::string HasFunction(const std::string& base) {
  return "([" + base + " - 16] >> 47 == FUNCTION_TAG)";
}
std::string IsFrame(const std::string& base) {
  return "(" + IsInStack(base) + " && " + HasFunction(base) + ")";
}
// Sets `code` to the first instruction of a frame's Lua function, or to zero for a C function.
std::string CodeOf(const std::string& base) {
  return "(code = u8[(value = [" + base +
         " - 16] & POINTER_MASK) + BUILTIN_NUMBER] ? 0 : [value + FIRST_INSTRUCTION])";
}
std::string IsInCode(const std::string& ip) {
  return "(code && " + ip + " >= code && " + ip + " <= code + 4 * u32[code + INSTRUCTION_COUNT])";
}

// The interpreter has the base in rdx and the pc in rbx. A call or a return changes them one after
// the other, and a return first overwrites the function with its result. So where the two disagree,
// rbx is taken for the return address.
std::string FrameInInterpreter() {
  return "if (" + IsInStack("rdx") + R"() {
    base = rdx;
    ip = rbx;
    if (!)" +
         HasFunction("rdx") + " || (" + CodeOf("rdx") + " && !" + IsInCode("rbx") + R"()) {
      at = rbx & 3 || !readable(rbx - 4) ? 0 : rdx - 16 - 8 * u8[rbx - 3];
      if ()" +
         IsFrame("at") + " && " + CodeOf("at") + " && " + IsInCode("rbx") + R"() { base = at }
    }
  })";
}

// Before it calls a helper that cannot fail, the interpreter keeps the base only in rbp. What shows
// this is the `mov rdx, rbp` at or soon after the return address. The helper may have pushed rbp.
std::string FrameBeneathHelper() {
  return R"(
    at = [cframe - 8];
    if (at >= INTERPRETER && at < INTERPRETER_END &&
        ((u32[at] & 0xffffff) == 0xea8948 || (u32[at + 4] & 0xffffff) == 0xea8948)) {
      base = rbp;
      ip = rbx;
      at = cframe - 8;
      while (!)" +
         IsFrame("base") + R"() {
        at = at - 8;
        require(at >= stack_pointer && at > cframe - 512);
        base = [at]
      }
    })";
}

// A trace keeps the base of the frame that it was entered in, and has no pc.
std::string NewestFrame() {
  return std::string("lowest = stack_pointer;") + kFindThread + "if (thread) {" +
         kSkipProtectedCalls + R"(
    base = [thread + BASE];
    ip = cframe ? [cframe + SAVED_PC] : 0;
    if (thread != [global + RUNNING_THREAD] || !cframe) {
      0
    } else if ([global + JIT_BASE]) {
      base = [global + JIT_BASE];
      ip = 0
    } else if (i32[global + VM_STATE] == -1) {
      if (pc >= INTERPRETER && pc < INTERPRETER_END) {)" +
         FrameInInterpreter() + "} else {" + FrameBeneathHelper() + R"(}
    }
    is_newest = 1;
    base
  })";
}

// Finds the frame's function and its caller. A vararg function has two frames, and the link that
// matters is in the lower. The newest frame may be half gone, but the others must be in order. A C
// function that C has called has no name in Lua, and is left to its native frame.
std::string FunctionAndCaller() {
  return R"(
    caller = 0;
    caller_ip = 0;
    if (cframe && frame > [thread + STACK] + 16) {
      link = [frame - 8];
      base = (link & 7) == 3 ? frame - (link & ~7) : frame;
      link = [base - 8];
      // Type 2 is a continuation, as for a metamethod. That of an FFI callback came from C.
      is_from_c = (link & 3) == 1 || ((link & 7) == 2 && [base - 32] == 1);
      caller = link & 3 ? base - (link & ~7) : base - 16 - 8 * u8[link - 3];
      require(caller < base && caller >= [thread + STACK] + 16);
      if (!is_from_c) { caller_ip = (link & 3) == 0 ? link : (link & 7) == 2 ? [base - 24] : 0 }
      caller_code = caller_ip && )" +
         HasFunction("caller") + " ? " + CodeOf("caller") + R"( : 0;
      if (!caller_code || !)" +
         IsInCode("caller_ip") + R"() { require(link & 3); caller_ip = 0 }

      if ()" +
         HasFunction("frame") + ") { " + CodeOf("frame") +
         R"( ? code : caller_ip || u8[value + BUILTIN_NUMBER] > 1 ? value : 0 }
      else { require(is_newest || ([frame - 16] & POINTER_MASK) == thread); 0 }
    })";
}

// Below its first frame, a coroutine goes on in its resumer. If the interpreter resumed it, that
// one's machine frame is the next up the stack.
std::string Caller() {
  return std::string(R"(
    is_newest = 0;
    ip = caller_ip;
    if (caller > [thread + STACK] + 16) {
      if (is_from_c) {
        cframe = [cframe + SAVED_CFRAME] & ~3;)") +
         kSkipProtectedCalls + R"(
        require(cframe);
        ip = [cframe + SAVED_PC]
      }
      caller
    } else if (cframe) {
      lowest = cframe + CFRAME_SIZE;
      if ([lowest - 8] >= INTERPRETER && [lowest - 8] < INTERPRETER_END) {
        cframe = lowest;
        thread = [cframe + SAVED_THREAD]
      } else {)" +
         kFindThread + "if (thread) {" + kSkipProtectedCalls + R"(}
      }
      thread ? [thread + BASE] : 0
    })";
}

}  // namespace

ScopedShownState::ScopedShownState(Address global_state) : entry_(FreeEntry()) {
  entry_ = global_state;
}

Status DescribeFrames(AddressRange interpreter) {
  FrameChain chain{
      .constants = LayoutConstants(),
      .head = NewestFrame(),
      .next = Caller(),
      .function = FunctionAndCaller(),
      // A function's name depends on where it was called from.
      .position = "index = " + IsInCode("ip") + " ? (ip - code) / 4 : 0; index + caller_ip * ODD",
      // A trace takes over the interpreter's machine frame. The Lua frames go in the frame that
      // called that, so that they are in the same place whichever is running.
      .stack_address = "cframe ? cframe + CFRAME_SIZE : 0",
  };
  chain.constants.insert(
      chain.constants.end(),
      {{"INTERPRETER", interpreter.start.value()},
       {"INTERPRETER_END", interpreter.end().value()},
       {"SHOWN_STATES", Address::Of(&shown_states) - Address::Of(__builtin_thread_pointer())}});
  AddNamesAndLines(chain);
  return AddFrameChain(chain);
}

}  // namespace vmp::luajit_adapter
