// Part of the LLVM adapter's implementation.
#pragma once

#include <string>
#include <utility>

#include "codemap/layouts.h"
#include "codemap/region.h"

namespace vmp::internal::orc {

// The region for code that passes a call on without building a frame.
inline Region StubRegion(AddressRange range, std::string name) {
  return {range,
          {std::move(name)},
          Tier::kStub,
          UnwindTableBuilder().Add(CodeOffset{0}, layouts::AtEntry()).Build().value()};
}

}  // namespace vmp::internal::orc
