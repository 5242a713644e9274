// Splits an .eh_frame section into its records.
#pragma once

#include <span>
#include <vector>

#include "codemap/eh_frame/byte_reader.h"
#include "codemap/result.h"

namespace vmp::internal {

// Common information entry: what a group of functions share.
struct Cie {
  uint64_t code_alignment = 1;
  int64_t data_alignment = 1;
  uint64_t return_address_column = 0;
  uint8_t pointer_encoding = 0;
  bool has_augmentation_data = false;
  bool signal_frame = false;
  ByteReader instructions{{}};
};

// Frame description entry: one function.
struct Fde {
  size_t section_offset = 0;
  Cie cie;
  AddressRange code;
  ByteReader instructions{{}};
};

struct FdeList {
  std::vector<Fde> fdes;  // These point into the section.
  std::vector<Error> unreadable;
};

FdeList ReadFdes(std::span<const uint8_t> section, Address section_address);

// Reads a pointer in a DW_EH_PE encoding that is absolute or pc-relative. Others fail the reader.
Address ReadEncodedPointer(ByteReader& reader, uint8_t encoding);

Error RecordError(size_t section_offset, const std::string& problem);

}  // namespace vmp::internal
