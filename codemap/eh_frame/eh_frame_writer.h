#pragma once

#include <optional>
#include <vector>

#include "codemap/eh_frame/byte_writer.h"
#include "codemap/result.h"
#include "codemap/unwind_table.h"

namespace vmp::internal {

// Code that one FDE can describe. It has no gap, and either all or none of it is a signal frame.
struct FdeExtent {
  CodeOffset start;
  size_t size = 0;
};
std::vector<FdeExtent> SplitIntoFdes(const UnwindTable& rules, size_t code_size);

// Builds one .eh_frame section. ExportEhFrame describes the arguments.
class EhFrameWriter {
 public:
  struct WrittenFde {
    Address code;
    size_t section_offset = 0;
  };

  explicit EhFrameWriter(std::optional<Address> section_address = {})
      : section_address_(section_address) {}

  Status Add(const UnwindTable& rules, AddressRange code);
  const std::vector<WrittenFde>& fdes() const { return fdes_; }
  // Ends the section. Nothing may be added afterwards.
  std::vector<uint8_t> Finish();

 private:
  void AddCie(bool is_signal_frame);
  Status AddFde(const UnwindTable& rules, AddressRange code, size_t cie_offset);

  std::optional<Address> section_address_;
  ByteWriter out_;
  std::vector<WrittenFde> fdes_;
};

}  // namespace vmp::internal
