// Writes profiles. Any thread may call these functions, but no signal handler may.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "codemap/result.h"
#include "vm_profiler/profile.h"

namespace vmp {

// docs/outputs.md describes each format.
enum class Format : uint8_t {
  kFolded,       // .folded
  kHtml,         // .html
  kFirefox,      // .json
  kFirefoxGzip,  // .json.gz
  kPprof,        // .pb.gz
  kCpuProfile,   // .cpuprofile
};

Result<Format> FormatForPath(std::string_view path);

Status Export(const Profile& profile, Format format, std::ostream& out);

// Returns a summary for a terminal: the heaviest functions by the profile's metric, the share of
// complete stacks, and the lost samples.
std::string Summarize(const Profile& profile);

// Fails if the extension is unknown or the file could not be written. Call it before a long run.
Status CheckProfilePath(const std::string& path);
// Saves the profile in the format that the path's extension names. The file is either replaced
// whole or left as it was.
Status SaveProfile(const Profile& profile, const std::string& path);

}  // namespace vmp
