// What the fuzz targets of the code map and the walker share.
#pragma once

#include <algorithm>
#include <iostream>
#include <source_location>

#include "codemap/unwind_table.h"
#include "tests/fuzz/targets.h"

namespace vmp::fuzz {

inline constexpr AddressRange kCode{Address(0x1000), 0x100};

inline void Require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << where.file_name() << ':' << where.line() << ": the promise is broken\n";
  std::abort();
}

// Takes values from the input, and zeros after its end.
class Input {
 public:
  explicit Input(Bytes bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  Bytes TakeBytes(size_t most) {
    const Bytes taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  template <typename T = uint8_t>
  T Take() {
    T value{};
    std::ranges::copy(TakeBytes(sizeof value), reinterpret_cast<uint8_t*>(&value));
    return value;
  }

  // Mostly small and aligned, as real ones are.
  int32_t TakeOffset() {
    const auto small = Take<int8_t>();
    return small == INT8_MIN ? Take<int32_t>() : small * 8;
  }
  Location TakeLocation() { return {Take<Location::Kind>(), Take<Register>(), TakeOffset()}; }
  UnwindRule TakeRule() {
    UnwindRule rule{{Take<Cfa::Kind>(), Take<Register>(), TakeOffset()}, TakeLocation()};
    const uint8_t extras = Take();
    for (int left = extras & 3; left > 0; --left) {
      const size_t index = Take() % cpu::kRegisterCount;
      rule.registers[index] = TakeLocation();
    }
    if ((extras & 4) != 0)
      rule.interpreter = {TakeLocation(), TakeLocation(), Take(), TakeOffset()};
    if ((extras & 8) != 0) rule.cfa.addend = TakeOffset();
    rule.signal_frame = (extras & 16) != 0;
    return rule;
  }
  Result<UnwindTable> TakeTable() {
    UnwindTableBuilder builder;
    for (int left = Take() % 3; left > 0; --left) builder.AddExpression(TakeBytes(Take() % 32));
    for (int left = Take() % 8; left > 0; --left) {
      const CodeOffset start{Take()};
      Take() == UINT8_MAX ? builder.AddGap(start) : builder.Add(start, TakeRule());
    }
    return builder.Build();
  }

 private:
  Bytes rest_;
};

}  // namespace vmp::fuzz
