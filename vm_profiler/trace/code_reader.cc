#include "vm_profiler/trace/code_reader.h"

namespace vmp::internal {

using machine::FullInstruction;

const CodeReader::Bytes* CodeReader::Fetch(Address start) {
  const size_t index = start.value() / kSmallestPageSize % kPageCount;
  Page& page = pages_[index];
  if (page.start != start || page.read_in != generation_) {
    // A page is read whole or not at all, so a failure leaves the old bytes.
    if (process_.Read(start, bytes_[index])) {
      page = {start, generation_, true};
    } else if (page.start == start || !page.has_bytes) {
      page = {start, generation_, page.has_bytes};
    } else {
      return nullptr;
    }
  }
  return page.has_bytes ? &bytes_[index] : nullptr;
}

size_t CodeReader::Read(Address from, std::span<uint8_t> to) {
  size_t done = 0;
  while (done < to.size()) {
    const size_t offset = (from + done).value() % kSmallestPageSize;
    const Bytes* bytes = Fetch(from + done - offset);
    if (bytes == nullptr) break;
    const size_t size = std::min(to.size() - done, kSmallestPageSize - offset);
    std::memcpy(&to[done], &(*bytes)[offset], size);
    done += size;
  }
  return done;
}

std::optional<FullInstruction> CodeReader::Decode(Address address) {
  std::array<uint8_t, 16> bytes;
  const size_t size = Read(address, bytes);
  if (size == 0) return std::nullopt;
  const std::optional<FullInstruction> in =
      machine::DecodeInFull(std::span(bytes).first(size), address);
  return in && !in->is_implausible ? in : std::nullopt;
}

std::optional<FullInstruction> CodeReader::CallBefore(Address return_address) {
  std::array<uint8_t, machine::kLongestCall> room;
  std::span<uint8_t> bytes = room;
  if (Read(return_address - bytes.size(), bytes) != bytes.size()) {
    // The call may be the first instruction of its mapping.
    bytes = bytes.first(std::min(bytes.size(), return_address.value() % kSmallestPageSize));
    if (Read(return_address - bytes.size(), bytes) != bytes.size()) return std::nullopt;
  }
  return machine::DecodeLastCall(bytes, return_address);
}

bool CodeReader::LooksLikeCode(Address address) {
  constexpr int kInstructionsToJudgeBy = 12;
  using Op = machine::Instruction::Op;
  for (int i = 0; i < kInstructionsToJudgeBy; ++i) {
    const std::optional<FullInstruction> in = Decode(address);
    if (!in) return false;
    if (in->op == Op::kTrap || in->op == Op::kReturn) return i > 0;
    if (in->op == Op::kJump || in->op == Op::kCall) {
      const Address target = in->computation.constant;
      return !in->is_direct || Decode(target).has_value();
    }
    address = address + in->size;
  }
  return true;
}

}  // namespace vmp::internal
