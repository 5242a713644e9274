#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <unordered_map>

#include "codemap/code_map.h"
#include "vm_profiler/adapters/v8/code_objects.h"

namespace vmp::v8_adapter {

// Gives one isolate's JavaScript code its lines and inlined calls. V8 can turn a character into a
// line only in the script of the code that it is announcing, and an inlined function may be in
// another. So this keeps the lines of each function's bytecode, and looks up all others in those.
//
// `function` is any text that tells a function from the rest. Only one thread may use an instance.
class CodeLines {
 public:
  CodeLines(CodeMap& map, int v8_major_version) : map_(map), v8_major_version_(v8_major_version) {}

  // This is for all isolates, since V8 may announce its interpreter only to the first, and not to a
  // worker's. The first table that is not empty counts. Any thread may call it.
  static void SetBytecodeSizes(std::vector<uint8_t> sizes);

  // Adds the region to the map, with its lines.
  Result<RegionId> AddBytecode(Region region, std::string_view function, const Places& places,
                               const std::function<uint32_t(int character)>& line_of);

  // Fills in the positions and inlined calls of machine code, for which V8 has reported `places`.
  // Returns false if V8's objects could not be read, and the region has only what those give.
  bool Describe(Region& region, std::string_view function, const Places& places) const;

 private:
  struct Lines {
    std::vector<PositionRow> by_bytecode;
    std::map<int, uint32_t> by_character;
  };

  RegionId RegionAt(Address bytecode) const;
  const Lines& LinesOf(RegionId bytecode) const;
  bool DescribeBaseline(Region& region) const;
  void DescribeOptimized(Region& region, RegionId bytecode, const OptimizedCode& code) const;
  void ForgetDeadFunctions();

  CodeMap& map_;
  int v8_major_version_;
  std::unordered_map<RegionId, Lines> lines_;
  std::unordered_map<size_t, RegionId> bytecode_by_function_;  // The keys are hashes.
  size_t forget_at_ = 1024;
};

}  // namespace vmp::v8_adapter
