#include "codemap/eh_frame/records.h"

#include <optional>
#include <string>
#include <unordered_map>

#include "codemap/eh_frame/dwarf_opcodes.h"

namespace vmp::internal {
namespace {

uint64_t ReadInFormat(ByteReader& reader, uint8_t encoding) {
  switch (encoding & dw_eh_pe::kFormatMask) {
    case dw_eh_pe::kAbsptr:
    case dw_eh_pe::kUdata8:
    case dw_eh_pe::kSdata8:
      return reader.Read<uint64_t>();
    case dw_eh_pe::kUleb128:
      return reader.Uleb();
    case dw_eh_pe::kUdata2:
      return reader.Read<uint16_t>();
    case dw_eh_pe::kUdata4:
      return reader.Read<uint32_t>();
    case dw_eh_pe::kSleb128:
      return static_cast<uint64_t>(reader.Sleb());
    case dw_eh_pe::kSdata2:
      return reader.ReadWidened<int16_t>();
    case dw_eh_pe::kSdata4:
      return reader.ReadWidened<int32_t>();
    default:
      reader.Fail();
      return 0;
  }
}

// These readers return what is wrong, or null. They allocate nothing, so that ReadFdeAt can run in
// a signal handler.
const char* ReadAugmentationData(std::string_view letters, ByteReader data, Cie& cie) {
  for (const char letter : letters) {
    switch (letter) {
      case 'R':
        cie.pointer_encoding = data.Read<uint8_t>();
        break;
      case 'S':
        cie.signal_frame = true;
        break;
      case 'B':  // Return addresses are signed with the other key.
      case 'G':  // The frame's memory is tagged.
        break;
      case 'L':  // The encoding of exception tables.
        data.Read<uint8_t>();
        break;
      case 'P':  // The personality routine.
        ReadInFormat(data, data.Read<uint8_t>());
        break;
      default:
        return "its CIE has an unknown augmentation";
    }
  }
  return data.failed() ? "its CIE has malformed augmentation data" : nullptr;
}

const char* ReadCie(ByteReader body, Cie& cie) {
  const auto version = body.Read<uint8_t>();
  if (version != 1 && version != 3 && version != 4)
    return "its CIE has a version other than 1, 3 or 4";
  const std::string_view augmentation = body.Text();
  if (version == 4 && (body.Read<uint8_t>() != kWordSize || body.Read<uint8_t>() != 0))
    return "its CIE is for another size of address, or for segments";

  cie = {};
  cie.code_alignment = body.Uleb();
  cie.data_alignment = body.Sleb();
  cie.return_address_column = version == 1 ? body.Read<uint8_t>() : body.Uleb();
  if (!augmentation.empty()) {
    if (augmentation[0] != 'z') return "its CIE has an unknown augmentation";
    cie.has_augmentation_data = true;
    const std::string_view letters(augmentation.begin() + 1, augmentation.end());
    if (const char* problem = ReadAugmentationData(letters, body.Take(body.Uleb()), cie))
      return problem;
  }
  cie.instructions = body;
  return body.failed() ? "its CIE is cut short" : nullptr;
}

// `fde.cie` must be set.
const char* ReadFdeBody(ByteReader body, Fde& fde) {
  fde.code.start = ReadEncodedPointer(body, fde.cie.pointer_encoding);
  fde.code.size = ReadInFormat(body, fde.cie.pointer_encoding);
  if (fde.cie.has_augmentation_data) body.Bytes(body.Uleb());
  if (body.failed()) return "it is cut short, or its pointer encoding is unknown";
  if (fde.code.end() < fde.code.start) return "it runs past the end of memory";
  fde.instructions = body;
  return nullptr;
}

// What CIEs and FDEs begin with.
struct Record {
  bool is_terminator = false;
  std::optional<size_t> cie_offset;  // None if the record is itself a CIE.
  ByteReader body{{}};               // It has failed if the record is cut short.
};

// The two sections differ only in how a record says which CIE is its own.
enum class Format : uint8_t { kEhFrame, kDebugFrame };

Record TakeRecord(ByteReader& section, Format format = Format::kEhFrame) {
  constexpr uint32_t kLongLengthFollows = 0xffffffff;
  uint64_t length = section.Read<uint32_t>();
  Record record{.is_terminator = length == 0 && !section.failed()};
  const bool is_long = length == kLongLengthFollows;
  if (is_long) length = section.Read<uint64_t>();
  const size_t body_offset = section.position();
  record.body = section.Take(length);
  if (format == Format::kDebugFrame) {
    const uint64_t offset =
        is_long ? record.body.Read<uint64_t>() : record.body.ReadWidened<int32_t>();
    if (offset != UINT64_MAX) record.cie_offset = offset;
  } else if (const auto distance_to_cie = record.body.Read<uint32_t>(); distance_to_cie != 0) {
    record.cie_offset = body_offset - distance_to_cie;
  }
  return record;
}

const char* ReadCieAt(ByteReader section, size_t offset, Format format, Cie& cie) {
  section.Seek(offset);
  const Record record = TakeRecord(section, format);
  return record.body.failed() || record.cie_offset ? "it points at no CIE"
                                                   : ReadCie(record.body, cie);
}

FdeList ReadAll(PlacedBytes section, PlacedBytes earlier_cies, Format format) {
  constexpr size_t kUsualFdeSize = 32;
  FdeList list;
  list.fdes.reserve(section.bytes.size() / kUsualFdeSize);
  struct CieOrProblem {
    Cie cie;
    const char* problem = nullptr;
  };
  std::unordered_map<size_t, CieOrProblem> cies;
  const auto cie_at = [&](size_t offset) -> const CieOrProblem& {
    const auto [entry, is_new] = cies.try_emplace(offset);
    if (!is_new) return entry->second;
    const auto [bytes, address] = offset < section.bytes.size() ? section : earlier_cies;
    entry->second.problem = ReadCieAt(
        ByteReader(bytes, address), section.address + offset - address, format, entry->second.cie);
    return entry->second;
  };

  for (ByteReader reader(section.bytes, section.address); !reader.at_end();) {
    const size_t offset = reader.position();
    const Record record = TakeRecord(reader, format);
    if (record.is_terminator && format == Format::kEhFrame) break;
    const char* problem = nullptr;
    if (record.body.failed()) {
      if (!record.is_terminator) problem = "it is cut short";
    } else if (record.cie_offset) {
      const CieOrProblem& shared = cie_at(*record.cie_offset);
      Fde fde{offset, shared.cie};
      problem = shared.problem != nullptr ? shared.problem : ReadFdeBody(record.body, fde);
      if (problem == nullptr) list.fdes.push_back(fde);
    }
    if (problem != nullptr) list.unreadable.push_back(RecordError(offset, problem));
  }
  return list;
}

}  // namespace

Address ReadEncodedPointer(ByteReader& reader, uint8_t encoding) {
  const int relative_to = encoding & ~dw_eh_pe::kFormatMask;
  if (relative_to != 0 && relative_to != dw_eh_pe::kPcrel) reader.Fail();
  const Address base = relative_to == dw_eh_pe::kPcrel ? reader.address() : Address();
  return base + ReadInFormat(reader, encoding);
}

Error RecordError(size_t section_offset, const std::string& problem) {
  return InvalidArgument(".eh_frame record at offset " + ToHex(section_offset) + ": " + problem);
}

FdeList ReadFdes(std::span<const uint8_t> section, Address section_address,
                 PlacedBytes earlier_cies) {
  return ReadAll({section, section_address}, earlier_cies, Format::kEhFrame);
}

FdeList ReadDebugFrameFdes(std::span<const uint8_t> section, Address bias) {
  FdeList list = ReadAll({section, Address()}, {}, Format::kDebugFrame);
  // The linker leaves the records of the functions that it has discarded, at address zero.
  std::erase_if(list.fdes, [bias](const Fde& fde) {
    return fde.code.start == Address() || fde.code.end() + bias.value() < fde.code.end();
  });
  for (Fde& fde : list.fdes) fde.code.start = fde.code.start + bias.value();
  return list;
}

bool ReadFdeAt(ByteReader section, size_t offset, Fde& fde) {
  section.Seek(offset);
  const Record record = TakeRecord(section);
  fde.section_offset = offset;
  return !record.body.failed() && record.cie_offset &&
         ReadCieAt(section, *record.cie_offset, Format::kEhFrame, fde.cie) == nullptr &&
         ReadFdeBody(record.body, fde) == nullptr;
}

}  // namespace vmp::internal
