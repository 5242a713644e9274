#include "vm_profiler/export.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "vm_profiler/export/folded.h"
#include "vm_profiler/platform/files.h"

namespace vmp {
namespace {

struct Writer {
  Format format;
  std::string_view extension;
  void (*write)(const Profile&, std::ostream&);
};

constexpr std::array kWriters = {
    Writer{Format::kFolded, ".folded", internal::WriteFolded},
};

}  // namespace

Result<Format> FormatForPath(std::string_view path) {
  std::string lower_case(path);
  std::ranges::transform(path, lower_case.begin(), [](unsigned char c) { return std::tolower(c); });
  std::string known;
  for (const Writer& writer : kWriters) {
    if (lower_case.ends_with(writer.extension)) return writer.format;
    known.append(known.empty() ? "" : ", ").append(writer.extension);
  }
  return InvalidArgument("cannot tell the format of '" + std::string(path) +
                         "' from its extension; use " + known);
}

Status Export(const Profile& profile, Format format, std::ostream& out) {
  const auto* writer = std::ranges::find(kWriters, format, &Writer::format);
  if (writer == kWriters.end()) return InvalidArgument("the format is unknown");
  writer->write(profile, out);
  if (!out.flush()) return Error{ErrorCode::kSystem, "the output stream failed"};
  return {};
}

Status CheckProfilePath(const std::string& path) {
  if (const Result<Format> format = FormatForPath(path); !format.ok()) return format.error();
  return internal::CheckReplaceable(path);
}

Status SaveProfile(const Profile& profile, const std::string& path) {
  const Result<Format> format = FormatForPath(path);
  if (!format.ok()) return format.error();
  return internal::ReplaceFile(
      path, [&](std::ostream& out) { return Export(profile, format.value(), out); });
}

}  // namespace vmp
