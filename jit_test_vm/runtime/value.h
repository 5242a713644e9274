#pragma once

#include <cstdint>
#include <span>

namespace jit_test_vm {

struct Function;
struct Array;
struct Coroutine;

// One word. An integer is shifted left by one; anything else has a tag in its low three bits.
class Value {
 public:
  enum Tag : uint8_t { kFunction = 1, kArray = 3, kCoroutine = 5, kSignal = 7, kTagMask = 7 };

  constexpr Value() = default;
  static constexpr Value FromBits(int64_t bits) { return Value(bits); }
  static constexpr Value Integer(int64_t integer) { return Value(integer * 2); }
  static Value Of(Function* function) { return Tagged(function, kFunction); }
  static Value Of(Array* array) { return Tagged(array, kArray); }
  static Value Of(Coroutine* coroutine) { return Tagged(coroutine, kCoroutine); }

  // The next three are signals, which a function returns in place of a result. A script never sees
  // one.
  //
  // The VM holds an error. Each frame returns this in turn, so no C++ exception has to cross one.
  static constexpr Value Error() { return Value(kSignal); }
  // The caller must make the pending tail call that State describes, and use its result instead.
  static constexpr Value TailCall() { return Value(8 + kSignal); }
  // OSR code returns this to make the interpreter go on at State::resume_at.
  static constexpr Value Deoptimized() { return Value(16 + kSignal); }

  constexpr int64_t bits() const { return bits_; }
  constexpr bool is_integer() const { return (bits_ & 1) == 0; }
  constexpr int64_t integer() const { return bits_ >> 1; }
  // These return null for a value of another type.
  Function* function() const { return Untagged<Function>(kFunction); }
  Array* array() const { return Untagged<Array>(kArray); }
  Coroutine* coroutine() const { return Untagged<Coroutine>(kCoroutine); }

  constexpr bool operator==(const Value&) const = default;

 private:
  constexpr explicit Value(int64_t bits) : bits_(bits) {}
  static Value Tagged(void* object, Tag tag) {
    return Value(reinterpret_cast<int64_t>(object) + tag);
  }
  template <typename Object>
  Object* Untagged(Tag tag) const {
    return (bits_ & kTagMask) == tag ? reinterpret_cast<Object*>(bits_ - tag) : nullptr;
  }

  int64_t bits_ = 0;
};

// An Array never moves, but a collection may move its elements.
struct Array {
  std::span<Value> elements;  // Null while the array is free.
  bool marked = false;
};

}  // namespace jit_test_vm
