// A profile as bytes, between two programs of the same build. It is never stored.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "vm_profiler/profile.h"

namespace vmp::cli {

std::string Encode(const Profile& profile);
// Nothing if the bytes are cut short, or an index in them leads nowhere.
std::optional<Profile> Decode(std::string_view bytes);

}  // namespace vmp::cli
