// The ways to walk a stopped thread that must all agree with Walk.
#pragma once

#include <map>

#include "vm_profiler/walk.h"

namespace vmp::test {

WalkResult WalkFromCopy(const CodeMap& map, const Context& context, const ThreadStacks& stacks,
                        std::span<Frame> frames);

// Reads this process as it would another, through the kernel.
WalkResult WalkFromOutside(const CodeMap& map, const Context& context, const ThreadStacks& stacks,
                           std::span<Frame> frames);

enum class Pending : uint8_t { kReadInPlace, kFinishedLater };

// Walks by a new map of `regions`, in which the one with that id has its rules pending. The frames
// have the ids that are given here.
WalkResult WalkWithPendingRules(const std::map<RegionId, Region>& regions, RegionId pending,
                                Pending way, const Context& context, const ThreadStacks& stacks,
                                std::span<Frame> frames);

}  // namespace vmp::test
