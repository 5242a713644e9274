#include "codemap/eh_frame/records.h"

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

Status ReadAugmentationData(std::string_view letters, ByteReader data, Cie& cie) {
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
        return InvalidArgument("its CIE has an unknown augmentation");
    }
  }
  if (data.failed()) return InvalidArgument("its CIE has malformed augmentation data");
  return {};
}

Result<Cie> ReadCie(ByteReader body) {
  const auto version = body.Read<uint8_t>();
  if (version != 1 && version != 3) {
    return InvalidArgument("its CIE has the unknown version " + std::to_string(version));
  }
  std::string augmentation;
  while (const auto letter = body.Read<char>()) augmentation += letter;

  Cie cie;
  cie.code_alignment = body.Uleb();
  cie.data_alignment = body.Sleb();
  cie.return_address_column = version == 1 ? body.Read<uint8_t>() : body.Uleb();
  if (!augmentation.empty()) {
    if (augmentation[0] != 'z') return InvalidArgument("its CIE has an unknown augmentation");
    cie.has_augmentation_data = true;
    const Status read = ReadAugmentationData(augmentation.substr(1), body.Take(body.Uleb()), cie);
    if (!read.ok()) return read.error();
  }
  if (body.failed()) return InvalidArgument("its CIE is cut short");
  cie.instructions = body;
  return cie;
}

Result<Fde> ReadFde(size_t section_offset, const Cie& cie, ByteReader body) {
  Fde fde{section_offset, cie};
  fde.code.start = ReadEncodedPointer(body, cie.pointer_encoding);
  fde.code.size = ReadInFormat(body, cie.pointer_encoding);
  if (cie.has_augmentation_data) body.Bytes(body.Uleb());
  if (body.failed()) return InvalidArgument("it is cut short, or its pointer encoding is unknown");
  if (fde.code.end() < fde.code.start) return InvalidArgument("it runs past the end of memory");
  fde.instructions = body;
  return fde;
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

FdeList ReadFdes(std::span<const uint8_t> section, Address section_address) {
  constexpr uint32_t kLongLengthFollows = 0xffffffff;
  constexpr size_t kUsualFdeSize = 32;
  FdeList list;
  list.fdes.reserve(section.size() / kUsualFdeSize);
  std::unordered_map<size_t, Result<Cie>> cies;
  for (ByteReader reader(section, section_address); !reader.at_end();) {
    const size_t offset = reader.position();
    uint64_t length = reader.Read<uint32_t>();
    if (length == 0 && !reader.failed()) break;
    if (length == kLongLengthFollows) length = reader.Read<uint64_t>();
    const size_t body_offset = reader.position();
    ByteReader body = reader.Take(length);
    const auto distance_to_cie = body.Read<uint32_t>();
    if (body.failed()) {
      list.unreadable.push_back(RecordError(offset, "it is cut short"));
    } else if (distance_to_cie == 0) {
      cies.emplace(offset, ReadCie(body));
    } else if (const auto cie = cies.find(body_offset - distance_to_cie); cie == cies.end()) {
      list.unreadable.push_back(RecordError(offset, "it points at no CIE"));
    } else if (!cie->second.ok()) {
      list.unreadable.push_back(RecordError(offset, cie->second.error().message));
    } else if (Result<Fde> fde = ReadFde(offset, cie->second.value(), body); fde.ok()) {
      list.fdes.push_back(fde.value());
    } else {
      list.unreadable.push_back(RecordError(offset, fde.error().message));
    }
  }
  return list;
}

}  // namespace vmp::internal
