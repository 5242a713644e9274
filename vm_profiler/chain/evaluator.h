// Runs the expressions of a ChainProgram. Everything here is async-signal-safe if the memory is.
#pragma once

#include <optional>
#include <span>

#include "vm_profiler/chain/chain_memory.h"
#include "vm_profiler/chain/program.h"
#include "vm_profiler/context.h"

namespace vmp::internal {

// Takes the text that an expression gives. It keeps what fits, and a hash of all of it.
class ChainText {
 public:
  explicit ChainText(std::span<char> room = {}) : room_(room) {}

  void Append(uint8_t byte) {
    constexpr uint64_t kFnvPrime = 0x100000001b3;
    hash_ = (hash_ + byte + 1) * kFnvPrime;
    if (size_ < room_.size()) room_[size_] = static_cast<char>(byte);
    ++size_;
  }
  uint64_t hash() const { return hash_; }
  // Ends a text that did not fit with an ellipsis, and returns the size of what is kept.
  size_t Finish();

 private:
  std::span<char> room_;
  size_t size_ = 0;
  uint64_t hash_ = 0;
};

// One of these serves for one walk of one chain, whose expressions share its variables.
class ChainEvaluator {
 public:
  ChainEvaluator(const ChainProgram& program, const Registers& registers, ChainMemory& memory)
      : program_(program), registers_(registers), memory_(memory) {}

  void Set(ChainVariable variable, uint64_t value) { variables_[Raw(variable)] = value; }

  // Gives nothing if a load or a `require` fails, or if the expression runs for too long.
  std::optional<uint64_t> Evaluate(ChainField field, ChainText& text);
  std::optional<uint64_t> Evaluate(ChainField field) {
    ChainText unused;
    return Evaluate(field, unused);
  }

 private:
  bool Load(Address address, std::span<uint8_t> bytes);
  bool AppendText(Address address, std::optional<uint64_t> size, ChainText& text);

  const ChainProgram& program_;
  const Registers& registers_;
  ChainMemory& memory_;
  int32_t steps_left_ = 4'000'000;  // For the whole walk.
  std::array<uint64_t, kChainVariableCount> variables_{};
};

}  // namespace vmp::internal
