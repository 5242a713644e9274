// The bytes of a jitdump, as `perf inject --jit` reads them.
#pragma once

#include <optional>
#include <span>

#include "codemap/eh_frame/byte_writer.h"
#include "codemap/region.h"
#include "vm_profiler/os/threads.h"

namespace vmp::internal {

// Tells the loads in one jitdump apart. perf names a file after each.
enum class CodeIndex : uint64_t {};

// Builds some records, which are stamped with the present time, process and thread.
class JitdumpRecords {
 public:
  std::string_view text() const {
    return {reinterpret_cast<const char*>(out_.bytes().data()), out_.size()};
  }

  void AddFileHeader();

  // These two apply to the next load.
  void AddLines(const Region& code);
  // perf takes the data to lie right after the code. See UnwindDataFor.
  struct UnwindData {
    ByteWriter eh_frame_and_index;
    size_t index_size = 0;
  };
  void AddUnwindData(const UnwindData& data);

  void AddLoad(const Region& code, std::span<const uint8_t> machine_code, CodeIndex index);
  void AddMove(Address from, AddressRange to, CodeIndex index);

 private:
  enum class Kind : uint32_t { kLoad, kMove, kLines, kClose, kUnwinding };

  void AddRecord(Kind kind, const ByteWriter& payload);

  ByteWriter out_;
};

// How far after the start of the code perf puts its unwind data.
constexpr size_t OffsetOfUnwindData(size_t code_size) { return (code_size + 7) / 8 * 8; }

// Returns unwind data that is right whether perf takes the code to be at its own address or at
// `shadow`, which must lie less than 2 GiB below that. Its size does not depend on `shadow`.
JitdumpRecords::UnwindData UnwindDataFor(const Region& code, Address shadow);

// Tells perf to follow the frame pointer.
JitdumpRecords::UnwindData EmptyUnwindData();

}  // namespace vmp::internal
