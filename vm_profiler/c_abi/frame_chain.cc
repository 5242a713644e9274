#include "vm_profiler/frame_chain.h"

#include "vm_profiler/c_abi/boundary.h"

using namespace vmp;
using namespace vmp::internal;

vmp_status vmp_add_frame_chain(const vmp_frame_chain* chain) {
  return AtBoundary([&] {
    const vmp_frame_chain given = ReadSized(chain, "chain");
    const auto text = [](const char* expression) { return std::string(OrEmpty(expression)); };
    FrameChain copy{.head = text(given.head),
                    .next = text(given.next),
                    .function = text(given.function),
                    .position = text(given.position),
                    .stack_address = text(given.stack_address),
                    .name = text(given.name),
                    .file = text(given.file),
                    .first_line = text(given.first_line),
                    .line = text(given.line),
                    .identity = text(given.identity)};
    for (const auto [name, value] : ArrayOf(given.constants, given.constant_count, "constants"))
      copy.constants.push_back({std::string(RequiredText(name, "a constant's name")), value});
    return AddFrameChain(copy);
  });
}
