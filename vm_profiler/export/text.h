#pragma once

#include <string>
#include <string_view>

#include "vm_profiler/profile.h"

namespace vmp::internal {

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string ValidUtf8(std::string_view text);

// For viewers that would show an empty name as nothing at all.
std::string NameOrAnonymous(std::string_view name);

// A name fit for one line of text: valid UTF-8, not empty, and with spaces for control characters.
std::string OneLineName(std::string_view name);

// The name, and for generated and interpreted code the tier: "fib [baseline]".
std::string FrameLabel(const Profile& profile, const Profile::Frame& frame);

// The function's source file, or failing that its module's path.
const std::string& FileOrModuleOf(const Profile& profile, const Profile::Function& function);

// Such as "00ff".
std::string HexDigits(std::span<const uint8_t> bytes);

// The type of a managed object, or "(native)".
std::string TypeName(const Profile& profile, const Profile::Allocation& block);

}  // namespace vmp::internal
