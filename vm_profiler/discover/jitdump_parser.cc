#include <algorithm>
#include <utility>

#include "codemap/eh_frame/byte_reader.h"
#include "vm_profiler/discover/listing.h"

namespace vmp::internal {
namespace {

constexpr uint32_t kMagic = 0x4a695444;
constexpr size_t kFileHeaderSize = 40;
constexpr size_t kRecordHeaderSize = 16;
constexpr size_t kLargestRecord = size_t{256} << 20;

enum class RecordKind : uint32_t { kLoad, kMove, kLines, kClose, kUnwinding };

std::string ReadText(ByteReader& in) {
  std::string text;
  while (const auto byte = in.Read<char>()) text += byte;
  return text;
}

// Reads a record of line numbers. A region has only one source file, so the first entry's file is
// used, and entries in other files get no line.
Region ReadLines(ByteReader& in, Address code) {
  Region lines;
  for (auto left = in.Read<uint64_t>(); left > 0 && !in.failed(); --left) {
    const size_t offset = Address(in.Read<uint64_t>()) - code;
    const auto line = in.Read<uint32_t>();
    in.Read<uint32_t>();  // Skips the discriminator.
    const std::string file = ReadText(in);
    if (lines.function.file.empty()) lines.function = {.file = file, .line = line};
    const bool ascends = lines.positions.empty() || offset > Raw(lines.positions.back().start);
    const bool is_same_file = file == lines.function.file || file == "\xff";
    if (ascends && offset <= UINT32_MAX && !in.failed())
      lines.positions.push_back({static_cast<CodeOffset>(offset), {is_same_file ? line : 0}});
  }
  return lines;
}

// The record's data is an .eh_frame, followed by an index that is of no use here.
std::vector<uint8_t> ReadEhFrame(ByteReader& in) {
  const auto size = in.Read<uint64_t>();
  const auto index_size = in.Read<uint64_t>();
  in.Read<uint64_t>();  // Skips how much of it is mapped.
  const std::span eh_frame = in.Bytes(size - std::min(size, index_size));
  return {eh_frame.begin(), eh_frame.end()};
}

}  // namespace

// `perf inject` puts each function after an ELF header, and LLVM and V8 add that header's size to
// the address of each line. Erlang does not. The format does not say which it is, but one line
// below that size shows that the file's addresses are plain.
void JitdumpParser::AddLines(Region& region) {
  constexpr uint32_t kElfHeaderSize = 0x40;
  std::vector<PositionRow> rows = std::move(lines_.positions);
  has_plain_line_addresses_ |= !rows.empty() && Raw(rows.front().start) < kElfHeaderSize;
  region.function = std::move(lines_.function);
  for (PositionRow row : rows) {
    row.start = CodeOffset{Raw(row.start) - (has_plain_line_addresses_ ? 0 : kElfHeaderSize)};
    if (Raw(row.start) < region.range.size) region.positions.push_back(row);
  }
}

std::vector<ListedCode> JitdumpParser::Parse(std::string& unread) {
  std::vector<ListedCode> listed;
  std::span rest(reinterpret_cast<const uint8_t*>(unread.data()), unread.size());
  for (size_t used = 1; used > 0 && stage_ != Stage::kBroken; rest = rest.subspan(used)) {
    used = stage_ == Stage::kHeader ? ParseHeader(rest) : ParseRecord(rest, listed);
  }
  unread.erase(0, stage_ == Stage::kBroken ? unread.size() : unread.size() - rest.size());
  return listed;
}

// ParseHeader and ParseRecord return how many bytes they consumed. Zero means that more bytes are
// needed, or that the file is broken.
size_t JitdumpParser::ParseHeader(std::span<const uint8_t> bytes) {
  if (bytes.size() < kFileHeaderSize) return 0;
  ByteReader in(bytes);
  const auto magic = in.Read<uint32_t>();
  in.Read<uint32_t>();  // Skips the version.
  const auto size = in.Read<uint32_t>();
  in.Seek(kFileHeaderSize - sizeof(uint64_t));
  has_monotonic_times_ = (in.Read<uint64_t>() & 1) == 0;
  if (magic != kMagic || size < kFileHeaderSize || size > kLargestRecord) stage_ = Stage::kBroken;
  if (stage_ == Stage::kBroken || size > bytes.size()) return 0;
  stage_ = Stage::kRecords;
  return size;
}

size_t JitdumpParser::ParseRecord(std::span<const uint8_t> bytes, std::vector<ListedCode>& listed) {
  if (bytes.size() < kRecordHeaderSize) return 0;
  ByteReader header(bytes);
  const RecordKind kind{header.Read<uint32_t>()};
  const auto size = header.Read<uint32_t>();
  const auto time = header.Read<int64_t>();
  if (size < kRecordHeaderSize || size > kLargestRecord) stage_ = Stage::kBroken;
  if (stage_ == Stage::kBroken || size > bytes.size()) return 0;

  ByteReader in(bytes.first(size).subspan(kRecordHeaderSize));
  if (kind == RecordKind::kLines) {
    lines_for_ = Address(in.Read<uint64_t>());
    lines_ = ReadLines(in, lines_for_);
  }
  if (kind == RecordKind::kUnwinding) eh_frame_ = ReadEhFrame(in);
  if (kind != RecordKind::kLoad && kind != RecordKind::kMove) return size;

  const std::chrono::nanoseconds came_at(has_monotonic_times_ ? std::max<int64_t>(time, 0) : 0);
  ListedCode code{
      .source = ListedCode::Source::kJitdump, .came_after = came_at, .came_by = came_at};
  // Skips the process id, the thread id and the mapping's address.
  in.Seek(2 * sizeof(uint32_t) + sizeof(uint64_t));
  if (kind == RecordKind::kMove) code.moved_from = Address(in.Read<uint64_t>());
  const AddressRange range{Address(in.Read<uint64_t>()), in.Read<uint64_t>()};
  in.Read<uint64_t>();  // Skips the code's serial number.
  code.region = {.range = range, .tier = Tier::kJit};
  if (kind == RecordKind::kLoad) {
    if (std::exchange(lines_for_, {}) == range.start) AddLines(code.region);
    code.region.function.name = ReadText(in);
    in.Bytes(range.size);  // Skips the copy of the code.
    // The unwind data counts as lying after the code, at the next multiple of eight bytes.
    code.eh_frame = std::exchange(eh_frame_, {});
    code.eh_frame_address = range.start + (range.size + 7) / 8 * 8;
  }
  if (!in.failed()) listed.push_back(std::move(code));
  return size;
}

}  // namespace vmp::internal
