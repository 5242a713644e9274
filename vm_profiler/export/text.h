#pragma once

#include <string>
#include <string_view>

#include "vm_profiler/profile.h"

namespace vmp::internal {

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string ValidUtf8(std::string_view text);

// Returns "(anonymous)" for an empty name, which viewers would otherwise show as nothing at all.
std::string NameOrAnonymous(std::string_view name);

// Makes a name fit for one line of text: valid UTF-8, not empty, and with spaces in place of
// control characters.
std::string OneLineName(std::string_view name);

// The same, cut to fit a terminal's line.
std::string Shortened(std::string_view name);

// A function's name for a terminal, and its file and `line`, as in "fib  (app.js:3)". A long C++
// name loses its parameters and then its outer scopes, so that the function's own name is the last
// to go.
std::string NameAndOrigin(const Profile& profile, const Profile::Function& function, uint32_t line);

// Returns the frame's name. An inlined, generated or interpreted frame also gets a suffix, as in
// "fib [inlined]" or "fib [baseline]".
std::string FrameLabel(const Profile& profile, const Profile::Frame& frame);

// Returns a name for the thread's process, or nothing unless the profile is of several.
std::string ProcessOf(const Profile::Thread& thread);

// Returns the function's source file, or failing that its module's path.
const std::string& FileOrModuleOf(const Profile& profile, const Profile::Function& function);

// Returns two hexadecimal digits for each byte, such as "00ff".
std::string HexDigits(std::span<const uint8_t> bytes);

// Returns the type of a managed object, or "(native)" for a block from malloc.
std::string TypeName(const Profile& profile, const Profile::Allocation& block);

}  // namespace vmp::internal
