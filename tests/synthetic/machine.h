#pragma once

#include <functional>
#include <random>
#include <string>

#include "codemap/layouts.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/walk.h"

namespace vmp::test {

inline constexpr Register kSp = cpu::kStackPointer;
inline constexpr Register kFp = cpu::kFramePointer;
inline constexpr Register kSaved = cpu::kCalleeSaved[1];
// Scratch on every CPU.
inline constexpr Register kCallersSp{1}, kReturnAddress{10}, kCallersFp{11};

// For a frame that is nothing but its return address.
inline constexpr UnwindRule kPushedReturnAddress{Cfa::At(kSp, 8), Location::AtCfa(-8)};

// A pretend thread that a test moves by hand, one instruction at a time. Its code does not exist,
// and its stacks lie between pages that fault.
//
// Every register and slot starts out as junk that looks real: return addresses into a function
// named "JUNK", and pointers into the stack. So does all below the stack pointer, before each walk.
class Machine {
 public:
  // Starts in a function named "root", which is outermost.
  Machine();

  // Made-up code in which each state of a layout lasts for 16 bytes.
  struct Code {
    Address State(size_t index) const { return start + 16 * index; }
    Address start;
  };
  Code AddCode(const std::string& name, const Layout& layout, Region details = {});
  Code AddBytecode(const std::string& name);
  // A guarded stack, full of junk.
  AddressRange NewStack();

  Address Get(Register reg) const { return context.registers.Get(reg).value_or(Address()); }
  void Set(Register reg, Address value) { context.registers.Set(reg, value); }
  Address sp() const { return context.registers.sp(); }
  static Address& Slot(Address address) { return *address.As<Address>(); }
  Address Junk();
  void ClobberScratchRegisters();

  void Jump(Address to) { context.registers.set_pc(to); }
  void Push(Address value);
  Address Pop();
  void Reserve(int bytes) { Set(kSp, sp() - bytes); }
  // Returns to just after the current instruction.
  void Call(Code callee);
  // The same, but the return address is on the stack whatever the CPU.
  void CallPushing(Code callee);
  void Return(int popped_bytes = 0);
  // To and from where a call leaves it.
  void PlaceReturnAddress(Address address);
  Address TakeReturnAddress();
  // The first and the last step of a FramePointerFunction, and of a FixedSizeFrame.
  void PushRecord();
  void PopRecord();
  void BuildFixedFrame(int bytes);
  void DropFixedFrame(int bytes);
  // Calls a FramePointerFunction, and runs its prologue.
  void EnterFramePointerFunction(Code callee);

  // Root first: "root a b". Before a frame's callee, "[gap]" or "[guessed]". A walk that did not
  // reach the root begins with the reason. Interpreted frames are "name@offset", unknown ones "?",
  // and replaced ones in parentheses.
  //
  // It also walks from a copy, as if from another process, and with each region's rules pending in
  // turn. If any of those gives other frames, the text says so.
  std::string Walk(size_t max_depth = kDefaultMaxDepth);

  // Gives the text for any walk, and sets `last_walk` and `last_frames`.
  using WalkFunction = std::function<WalkResult(std::span<Frame>)>;
  std::string WalkBy(const WalkFunction& walk, size_t max_depth = kDefaultMaxDepth);

  CodeMap map;
  ThreadStacks stacks;
  Context context;
  WalkResult last_walk;
  std::vector<Frame> last_frames;
  bool keep_red_zone = false;

 private:
  std::string NameOf(const Frame& frame) const;

  std::mt19937 random_{1};
  Address next_code_{0x100000};
  std::vector<Region> regions_;  // All that are in the map, in order.
  Code junk_code_;
  std::vector<internal::Mapping> mappings_;
  std::vector<AddressRange> all_stacks_;
};

}  // namespace vmp::test
