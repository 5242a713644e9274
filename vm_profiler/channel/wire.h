// Serializes a profile, for the agent of `vmp verify` to send. Both are of the same build and the
// bytes are never stored, so the format need not be stable.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "vm_profiler/profile.h"

namespace vmp::cli {

std::string Encode(const Profile& profile);
// Returns nothing if the bytes are truncated or malformed, or an index in them is out of range.
std::optional<Profile> Decode(std::string_view bytes);

}  // namespace vmp::cli
