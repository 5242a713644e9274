#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "codemap/infer/infer.h"
#include "codemap/layouts.h"
#include "vm_profiler/adapters/v8/code_frames.h"

namespace vmp::v8_adapter {
namespace {

using Bytes = std::span<const uint8_t>;
using Pattern = std::initializer_list<uint8_t>;

constexpr std::array<uint8_t, 4> kEnterFrame = {0x55, 0x48, 0x89, 0xe5};  // push rbp; mov rbp, rsp
constexpr std::array<uint8_t, 3> kLeaveFrame = {0x48, 0x8b, 0xe5};        // mov rsp, rbp

bool Has(Bytes code, size_t at, Bytes pattern) {
  return at + pattern.size() <= code.size() &&
         std::ranges::equal(code.subspan(at, pattern.size()), pattern);
}
bool Has(Bytes code, size_t at, Pattern pattern) {
  return Has(code, at, Bytes(pattern.begin(), pattern.size()));
}

// Returns the size of the code if there is none.
size_t Find(Bytes code, size_t from, Bytes pattern) {
  const void* found =
      memmem(code.data() + from, code.size() - from, pattern.data(), pattern.size());
  return found != nullptr ? static_cast<size_t>(static_cast<const uint8_t*>(found) - code.data())
                          : code.size();
}

// mov ebx, FRAME_SIZE; mov r12, BYTECODE; call BaselineOutOfLinePrologue
size_t SizeOfSparkplugPrologue(Bytes code) {
  return Has(code, 0, {0xbb}) && Has(code, 5, {0x49, 0xbc}) && Has(code, 15, {0xe8}) ? 20 : 0;
}

// Node 20 first checks that the code is still wanted: mov rbx, [rcx - 8]; test [rbx + N], 1; jnz
size_t SizeOfOptimizedPrologue(Bytes code) {
  const bool checks =
      Has(code, 0, {0x48, 0x8b, 0x59, 0xf8, 0xf6, 0x43}) && Has(code, 7, {0x01, 0x0f, 0x85});
  const size_t start = checks ? 14 : 0;
  return Has(code, start, kEnterFrame) ? start + kEnterFrame.size() : 0;
}

// An epilogue returns at once if there are no more arguments than parameters. Otherwise it ends
// with: pop R; lea rsp, [rsp + COUNT * 8]; push R; ret
size_t SizeOfEpilogue(Bytes code) {
  constexpr size_t kLongest = 40;
  constexpr uint8_t kPopRbp = 0x5d;
  if (!Has(code, kLeaveFrame.size(), {kPopRbp})) return 0;
  for (size_t at = kLeaveFrame.size(); at < std::min(kLongest, code.size()); ++at) {
    if (Has(code, at, {0x8d, 0x24}) && Has(code, at + 3, {0x41}) && Has(code, at + 5, {0xc3}))
      return at + 6;
  }
  return 0;
}

// JavaScript code preserves only the frame pointer, and pops a varying number of arguments.
UnwindRule ForJavaScript(UnwindRule rule) {
  for (const Register reg : cpu::kCalleeSaved) {
    if (reg != cpu::kFramePointer) rule = rule.With(reg, Location::Undefined());
  }
  rule.provenance = Provenance::kInferred;
  return rule.With(cpu::kStackPointer, Location::Undefined());
}

using Rows = std::vector<std::pair<uint32_t, UnwindRule>>;

// Returns no rows if inference is unsure anywhere. A trap ends the piece, so that it does not look
// for what comes after.
Rows InferPiece(Bytes bytes, const InferOptions& options) {
  constexpr uint8_t kInt3 = 0xcc;
  std::vector<uint8_t> piece(bytes.size() + 1, kInt3);
  std::ranges::copy(bytes, piece.begin());
  const Result<InferredRules> inferred = InferRules(piece, Address::Of(bytes.data()), options);
  Rows rows;
  for (uint32_t offset = 0; inferred.ok() && offset < bytes.size(); ++offset) {
    const std::optional<UnwindRule> rule = inferred->rules.RuleAt(CodeOffset{offset});
    if (!rule) return {};
    if (rows.empty() || rows.back().second != ForJavaScript(*rule))
      rows.emplace_back(offset, ForJavaScript(*rule));
  }
  return rows;
}

// Prologues of one size differ only in their constants. Epilogues differ in the number of
// parameters, so there are few of those too. Any thread.
const Rows& RowsOfPiece(Bytes bytes, bool is_prologue) {
  struct Cache {
    std::mutex mutex;
    std::map<std::pair<size_t, std::string>, Rows> rows;  // None is ever changed or removed.
  };
  static auto* const cache = new Cache;  // Never destroyed, since V8's threads may outlive main.
  const std::pair key(bytes.size(),
                      is_prologue ? std::string() : std::string(bytes.begin(), bytes.end()));
  const std::lock_guard lock(cache->mutex);
  if (const auto known = cache->rows.find(key); known != cache->rows.end()) return known->second;
  InferOptions options{.first_call_builds_frame = SizeOfSparkplugPrologue(bytes) != 0};
  if (!is_prologue) options.entries = {{CodeOffset{0}, layouts::FramePointerBody()}};
  return cache->rows.emplace(key, InferPiece(bytes, options)).first->second;
}

}  // namespace

std::optional<UnwindTable> RulesOfUsualFrame(Bytes code) {
  UnwindTableBuilder builder;
  const auto add_piece = [&](size_t start, size_t size) {
    const Rows& rows = RowsOfPiece(code.subspan(start, size), /*is_prologue=*/start == 0);
    for (const auto& [offset, rule] : rows)
      builder.Add(static_cast<CodeOffset>(start + offset), rule);
    return !rows.empty();
  };

  size_t at = std::max(SizeOfSparkplugPrologue(code), SizeOfOptimizedPrologue(code));
  if (at == 0 || Find(code, at, kEnterFrame) != code.size() || !add_piece(0, at))
    return std::nullopt;
  while (at < code.size()) {
    const size_t epilogue = Find(code, at, kLeaveFrame);
    if (epilogue > at)
      builder.Add(static_cast<CodeOffset>(at), ForJavaScript(layouts::FramePointerBody()));
    if (epilogue == code.size()) break;
    const size_t size = SizeOfEpilogue(code.subspan(epilogue));
    if (size == 0 || !add_piece(epilogue, size)) return std::nullopt;
    at = epilogue + size;
  }
  Result<UnwindTable> built = builder.Build();
  return built.ok() ? std::optional(std::move(built).value()) : std::nullopt;
}

}  // namespace vmp::v8_adapter
