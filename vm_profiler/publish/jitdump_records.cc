#include "vm_profiler/publish/jitdump_records.h"

#include "codemap/eh_frame/dwarf_opcodes.h"
#include "codemap/eh_frame/eh_frame_writer.h"
#include "vm_profiler/publish/region_text.h"

namespace vmp::internal {
namespace {

// Appends an .eh_frame_hdr to the .eh_frame in `data`, which lies at `section`.
void AddIndex(JitdumpRecords::UnwindData& data, Address section,
              std::span<const EhFrameWriter::WrittenFde> fdes) {
  constexpr uint8_t kVersion = 1;
  ByteWriter& out = data.eh_frame_and_index;
  const Address index = section + out.size();
  const auto write_distance = [&out](Address to, Address from) {
    out.Write<int32_t>(static_cast<int32_t>(to - from));
  };
  out.Byte(kVersion).Byte(dw_eh_pe::kPcrel | dw_eh_pe::kSdata4).Byte(dw_eh_pe::kUdata4);
  out.Byte(dw_eh_pe::kDatarel | dw_eh_pe::kSdata4);
  write_distance(section, section + out.size());
  out.Write<uint32_t>(static_cast<uint32_t>(fdes.size()));
  for (const EhFrameWriter::WrittenFde& fde : fdes) {
    write_distance(fde.code, index);
    write_distance(section + fde.section_offset, index);
  }
  data.index_size = section + out.size() - index;
}

ByteWriter ProcessAndThread() {
  return ByteWriter()
      .Write<uint32_t>(static_cast<uint32_t>(ThisProcessId()))
      .Write<uint32_t>(static_cast<uint32_t>(ThisThreadId()));
}

}  // namespace

JitdumpRecords::UnwindData UnwindDataFor(const Region& code, Address shadow) {
  const Address section = shadow + OffsetOfUnwindData(code.range.size);
  EhFrameWriter writer(section);
  if (!writer.Add(code.rules, {shadow, code.range.size}).ok() ||
      !writer.Add(code.rules, code.range).ok())
    return EmptyUnwindData();
  JitdumpRecords::UnwindData data;
  data.eh_frame_and_index.Bytes(writer.Finish());
  AddIndex(data, section, writer.fdes());
  return data;
}

JitdumpRecords::UnwindData EmptyUnwindData() {
  JitdumpRecords::UnwindData data;
  AddIndex(data, Address(), {});
  return data;
}

void JitdumpRecords::AddFileHeader() {
  constexpr uint32_t kMagic = 0x4a695444;
  // The specification calls itself version 2, but perf refuses that.
  constexpr uint32_t kVersion = 1;
  constexpr uint32_t kHeaderSize = 40;
  constexpr uint64_t kNoFlags = 0;
  out_.Write<uint32_t>(kMagic).Write<uint32_t>(kVersion).Write<uint32_t>(kHeaderSize);
  out_.Write<uint32_t>(kElfMachine).PadWithZerosTo(sizeof(uint32_t) * 5);
  out_.Write<uint32_t>(static_cast<uint32_t>(ThisProcessId()));
  out_.Write<nanoseconds>(MonotonicTime()).Write<uint64_t>(kNoFlags);
}

void JitdumpRecords::AddRecord(Kind kind, const ByteWriter& payload) {
  constexpr size_t kHeaderSize = 16;
  out_.Write<Kind>(kind).Write<uint32_t>(static_cast<uint32_t>(kHeaderSize + payload.size()));
  out_.Write<nanoseconds>(MonotonicTime()).Bytes(payload.bytes());
}

void JitdumpRecords::AddLines(const Region& code) {
  std::vector<LineRow> rows = LineRowsOf(code);
  if (rows.empty()) return;
  // perf ends the line table at its last entry, so the end of the code needs one too.
  rows.push_back(rows.back());
  rows.back().start = static_cast<CodeOffset>(code.range.size);

  constexpr uint32_t kNoDiscriminator = 0;
  ByteWriter payload;
  payload.Write<Address>(code.range.start).Write<uint64_t>(rows.size());
  for (const LineRow& row : rows) {
    payload.Write<Address>(code.range.start + Raw(row.start)).Write<uint32_t>(row.position.line);
    payload.Write<uint32_t>(kNoDiscriminator).Text(row.file);
  }
  AddRecord(Kind::kLines, payload);
}

void JitdumpRecords::AddUnwindData(const UnwindData& data) {
  // With any other size, perf would give this function the first bytes of the next one.
  constexpr uint64_t kMappedSize = 0;
  ByteWriter payload;
  payload.Write<uint64_t>(data.eh_frame_and_index.size()).Write<uint64_t>(data.index_size);
  AddRecord(Kind::kUnwinding,
            payload.Write<uint64_t>(kMappedSize).Bytes(data.eh_frame_and_index.bytes()));
}

void JitdumpRecords::AddLoad(const Region& code, std::span<const uint8_t> machine_code,
                             CodeIndex index) {
  ByteWriter payload = ProcessAndThread();
  payload.Write<Address>(code.range.start).Write<Address>(code.range.start);
  payload.Write<uint64_t>(code.range.size).Write<CodeIndex>(index);
  AddRecord(Kind::kLoad, payload.Text(NameWithTier(code)).Bytes(machine_code));
}

void JitdumpRecords::AddMove(Address from, AddressRange to, CodeIndex index) {
  ByteWriter payload = ProcessAndThread();
  payload.Write<Address>(to.start).Write<Address>(from).Write<Address>(to.start);
  AddRecord(Kind::kMove, payload.Write<uint64_t>(to.size).Write<CodeIndex>(index));
}

}  // namespace vmp::internal
