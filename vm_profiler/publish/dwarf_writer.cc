#include "vm_profiler/publish/dwarf_writer.h"

#include <dwarf.h>

#include <array>
#include <map>

#include "vm_profiler/publish/region_text.h"

namespace vmp::internal {
namespace {

constexpr uint16_t kDwarfVersion = 4;

enum Abbreviation : uint8_t { kEndOfChildren, kUnit, kFunction, kInlinedCall };

// DwarfWriter writes each entry's attributes in the order that they have here.
void WriteAbbreviations(ByteWriter& out) {
  using Attribute = std::pair<uint64_t, uint64_t>;
  const auto add = [&out](Abbreviation code, uint64_t tag, std::initializer_list<Attribute> list) {
    out.Uleb(code).Uleb(tag).Byte(DW_CHILDREN_yes);
    for (const auto& [attribute, form] : list) out.Uleb(attribute).Uleb(form);
    out.Uleb(0).Uleb(0);
  };
  add(kUnit, DW_TAG_compile_unit,
      {{DW_AT_name, DW_FORM_string},
       {DW_AT_language, DW_FORM_udata},
       {DW_AT_low_pc, DW_FORM_addr},
       {DW_AT_high_pc, DW_FORM_addr},
       {DW_AT_stmt_list, DW_FORM_sec_offset}});
  add(kFunction, DW_TAG_subprogram,
      {{DW_AT_name, DW_FORM_string},
       {DW_AT_external, DW_FORM_flag_present},
       {DW_AT_decl_file, DW_FORM_udata},
       {DW_AT_decl_line, DW_FORM_udata},
       {DW_AT_low_pc, DW_FORM_addr},
       {DW_AT_high_pc, DW_FORM_addr}});
  add(kInlinedCall, DW_TAG_inlined_subroutine,
      {{DW_AT_name, DW_FORM_string},
       {DW_AT_call_file, DW_FORM_udata},
       {DW_AT_call_line, DW_FORM_udata},
       {DW_AT_ranges, DW_FORM_sec_offset}});
  out.Uleb(0);
}

class DwarfWriter {
 public:
  explicit DwarfWriter(const Region& code) : code_(code), rows_(LineRowsOf(code)) {}

  DwarfSections Write(std::string_view name) && {
    if (rows_.empty()) return {};
    WriteAbbreviations(out_.abbrev);
    WriteInfo(name);
    WriteLineTable();
    return std::move(out_);
  }

 private:
  struct Extent {
    size_t start, end;
  };

  // Files are numbered from 1, in the order of their first use.
  size_t FileNumber(std::string_view file) {
    const auto [entry, is_new] = file_numbers_.try_emplace(file, files_.size() + 1);
    if (is_new) files_.push_back(file);
    return entry->second;
  }

  void WriteInfo(std::string_view name) {
    const std::string_view file = FileOf(code_, InlinedCallIndex::kNone);
    ByteWriter& info = out_.info;
    const size_t length = info.BeginLength();
    info.Write<uint16_t>(kDwarfVersion).Write<uint32_t>(0).Byte(kWordSize);
    // With C as the language, a debugger takes each name as it is.
    info.Uleb(kUnit).Text(file).Uleb(DW_LANG_C99);
    info.Write<Address>(code_.range.start).Write<Address>(code_.range.end()).Write<uint32_t>(0);
    info.Uleb(kFunction).Text(name).Uleb(FileNumber(file)).Uleb(code_.function.line);
    info.Write<Address>(code_.range.start).Write<Address>(code_.range.end());
    WriteInlinedCalls();
    info.Uleb(kEndOfChildren).Uleb(kEndOfChildren);
    info.EndLength(length);
  }

  // The code of each inlined call, which includes that of the calls inlined into it.
  std::vector<std::vector<Extent>> ExtentsOfCalls() const {
    std::vector<std::vector<Extent>> extents(code_.inlined_calls.size());
    for (size_t i = 0; i < rows_.size(); ++i) {
      const Extent row{Raw(rows_[i].start),
                       i + 1 < rows_.size() ? Raw(rows_[i + 1].start) : code_.range.size};
      for (InlinedCallIndex call = rows_[i].inlined_call; call != InlinedCallIndex::kNone;
           call = code_.inlined_calls[static_cast<size_t>(call)].caller) {
        std::vector<Extent>& of_call = extents[static_cast<size_t>(call)];
        if (of_call.empty() || of_call.back().end != row.start) of_call.push_back(row);
        of_call.back().end = row.end;
      }
    }
    return extents;
  }

  // This does not recurse, since the VM decides how deep the tree is.
  void WriteInlinedCalls() {
    const std::vector<std::vector<Extent>> extents = ExtentsOfCalls();
    std::map<InlinedCallIndex, std::vector<size_t>> unwritten_callees;
    for (size_t i = 0; i < extents.size(); ++i) {
      if (!extents[i].empty()) unwritten_callees[code_.inlined_calls[i].caller].push_back(i);
    }
    for (InlinedCallIndex open = InlinedCallIndex::kNone;;) {
      if (std::vector<size_t>& callees = unwritten_callees[open]; !callees.empty()) {
        BeginInlinedCall(code_.inlined_calls[callees.back()], extents[callees.back()]);
        open = static_cast<InlinedCallIndex>(callees.back());
        callees.pop_back();
      } else if (open != InlinedCallIndex::kNone) {
        out_.info.Uleb(kEndOfChildren);
        open = code_.inlined_calls[static_cast<size_t>(open)].caller;
      } else {
        return;
      }
    }
  }

  void BeginInlinedCall(const InlinedCall& call, std::span<const Extent> extents) {
    out_.info.Uleb(kInlinedCall).Text(call.callee.name.empty() ? "(anonymous)" : call.callee.name);
    out_.info.Uleb(FileNumber(FileOf(code_, call.caller))).Uleb(call.call_site.line);
    out_.info.Write<uint32_t>(static_cast<uint32_t>(out_.ranges.size()));
    // Ranges count from the unit's first address, and end with a pair of zeros.
    for (const Extent extent : extents)
      out_.ranges.Write<uint64_t>(extent.start).Write<uint64_t>(extent.end);
    out_.ranges.Write<uint64_t>(0).Write<uint64_t>(0);
  }

  ByteWriter LineProgram() {
    ByteWriter program;
    program.Byte(0).Uleb(1 + kWordSize).Byte(DW_LNE_set_address).Write<Address>(code_.range.start);
    size_t offset = 0;
    int64_t line = 1;
    for (const LineRow& row : rows_) {
      program.Byte(DW_LNS_set_file).Uleb(FileNumber(row.file));
      program.Byte(DW_LNS_advance_line).Sleb(row.position.line - line);
      program.Byte(DW_LNS_set_column).Uleb(row.position.column);
      program.Byte(DW_LNS_advance_pc).Uleb(Raw(row.start) - offset).Byte(DW_LNS_copy);
      offset = Raw(row.start);
      line = row.position.line;
    }
    program.Byte(DW_LNS_advance_pc).Uleb(code_.range.size - offset);
    return program.Byte(0).Uleb(1).Byte(DW_LNE_end_sequence);
  }

  void WriteLineTable() {
    // The program uses no special opcode, so their base and range only have to be valid.
    constexpr uint8_t kInstructionLength = 1;
    constexpr uint8_t kOperationsPerInstruction = 1;
    constexpr uint8_t kIsStatement = 1;
    constexpr uint8_t kLineBase = 0;
    constexpr uint8_t kLineRange = 1;
    constexpr auto kOperandCounts = std::to_array<uint8_t>({0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1});

    const ByteWriter program = LineProgram();
    ByteWriter& table = out_.line;
    const size_t length = table.BeginLength();
    const size_t header_length = table.Write<uint16_t>(kDwarfVersion).BeginLength();
    table.Byte(kInstructionLength).Byte(kOperationsPerInstruction).Byte(kIsStatement);
    table.Byte(kLineBase).Byte(kLineRange).Byte(kOperandCounts.size() + 1).Bytes(kOperandCounts);
    table.Text("");  // There are no directories.
    // A file's directory, time and size are not given.
    for (const std::string_view file : files_) table.Text(file).Uleb(0).Uleb(0).Uleb(0);
    table.Text("").EndLength(header_length);
    table.Bytes(program.bytes()).EndLength(length);
  }

  const Region& code_;
  const std::vector<LineRow> rows_;
  std::vector<std::string_view> files_;
  std::map<std::string_view, size_t> file_numbers_;
  DwarfSections out_;
};

}  // namespace

DwarfSections WriteDwarf(const Region& code, std::string_view name) {
  return DwarfWriter(code).Write(name);
}

}  // namespace vmp::internal
