// Splits an .eh_frame or a .debug_frame section into its records.
#pragma once

#include <span>
#include <vector>

#include "codemap/eh_frame/byte_reader.h"
#include "codemap/result.h"

namespace vmp::internal {

// Bytes, and the address at which they lie in the process. They may be a copy.
struct PlacedBytes {
  std::span<const uint8_t> bytes;
  Address address;
};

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

// `section` may be the rest of a larger one, whose FDEs share CIEs that are in `earlier_cies`.
FdeList ReadFdes(std::span<const uint8_t> section, Address section_address,
                 PlacedBytes earlier_cies = {});
// This section is not loaded, so it counts as lying at zero. `bias` is added to its addresses.
FdeList ReadDebugFrameFdes(std::span<const uint8_t> section, Address bias);

// Reads the FDE at an offset in the section, and its CIE. Returns false if either is malformed.
// Async-signal-safe.
bool ReadFdeAt(ByteReader section, size_t offset, Fde& fde);

// Reads a pointer in a DW_EH_PE encoding that is absolute or pc-relative. Others fail the reader.
Address ReadEncodedPointer(ByteReader& reader, uint8_t encoding);

Error RecordError(size_t section_offset, const std::string& problem);

}  // namespace vmp::internal
