// Part of the LLVM adapter's implementation: turns DWARF into a region's lines and inlined calls.
#pragma once

#include <llvm/DebugInfo/DIContext.h>
#include <llvm/Demangle/Demangle.h>

#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "codemap/region.h"

namespace vmp::internal::orc {

class SourcePositionReader {
 public:
  // `section` is the index, in the object file, of the section that holds the region.
  SourcePositionReader(llvm::DIContext& dwarf, uint64_t section, Region& region)
      : dwarf_(dwarf), section_(section), region_(region) {}

  // LLVM starts a row of the line table wherever the chain of inlined calls changes, so it is
  // enough to ask for that chain once for each row.
  void Read() {
    const AddressRange range = region_.range;
    for (const auto& row :
         dwarf_.getLineInfoForAddressRange({range.start.value(), section_}, range.size)) {
      if (range.Contains(Address(row.first))) AddRow(Address(row.first));
    }
  }

 private:
  using CallKey = std::tuple<InlinedCallIndex, SourcePosition, std::string, std::string>;

  // Debug information that has only line tables does not say where a function is declared.
  static const std::string& FileOf(const llvm::DILineInfo& frame) {
    return frame.StartLine != 0 && frame.StartFileName != llvm::DILineInfo::BadString
               ? frame.StartFileName
               : frame.FileName;
  }

  // A position has no file of its own, so a line in another file than the function's is unknown.
  static SourcePosition PositionIn(const std::string& file, const llvm::DILineInfo& frame) {
    return frame.FileName == file ? SourcePosition{frame.Line, frame.Column} : SourcePosition();
  }

  void AddRow(Address address) {
    using Specifier = llvm::DILineInfoSpecifier;
    const llvm::DIInliningInfo innermost_first = dwarf_.getInliningInfoForAddress(
        {address.value(), section_}, Specifier(Specifier::FileLineInfoKind::AbsoluteFilePath,
                                               Specifier::FunctionNameKind::LinkageName));
    uint32_t depth = innermost_first.getNumberOfFrames();
    if (depth == 0) return;

    const llvm::DILineInfo& outermost = innermost_first.getFrame(--depth);
    SourceFunction& function = region_.function;
    if (function.file.empty()) function = {function.name, FileOf(outermost), outermost.StartLine};
    PositionRow row{static_cast<CodeOffset>(address - region_.range.start),
                    PositionIn(function.file, outermost)};
    while (depth > 0) {
      const llvm::DILineInfo& callee = innermost_first.getFrame(--depth);
      row.inlined_call =
          IndexOf({{llvm::demangle(callee.FunctionName), FileOf(callee), callee.StartLine},
                   row.position,
                   row.inlined_call});
      row.position = PositionIn(FileOf(callee), callee);
    }
    if (!region_.positions.empty() && region_.positions.back().start == row.start)
      region_.positions.pop_back();
    region_.positions.push_back(row);
  }

  // Adds the call to the region, unless an earlier row has.
  InlinedCallIndex IndexOf(InlinedCall call) {
    const auto [entry, is_new] =
        calls_.emplace(CallKey(call.caller, call.call_site, call.callee.name, call.callee.file),
                       static_cast<InlinedCallIndex>(region_.inlined_calls.size()));
    if (is_new) region_.inlined_calls.push_back(std::move(call));
    return entry->second;
  }

  llvm::DIContext& dwarf_;
  uint64_t section_;
  Region& region_;
  std::map<CallKey, InlinedCallIndex> calls_;
};

}  // namespace vmp::internal::orc
