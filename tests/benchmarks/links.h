// Functions that each call the next in a list, so that a list makes a real stack of any shape.
#pragma once

#include <vector>

#include "codemap/code_map.h"

namespace vmp::bench {

struct Link {
  void (*function)(const Link* rest);
};

inline void RunList(const Link* list) { list->function(list + 1); }

inline constexpr size_t kLinkCount = 100'000;

// In this program, with compiled unwind data and no frame pointers.
std::vector<Link> NativeLinks();
// The same, but with frame pointers.
std::vector<Link> FramePointerLinks();
// Generated, and each registered as a region. Every other one keeps a frame pointer.
std::vector<Link> GeneratedLinks(CodeMap& map);

}  // namespace vmp::bench
