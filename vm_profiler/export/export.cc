#include "vm_profiler/export.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "vm_profiler/base/own_work.h"
#include "vm_profiler/export/formats.h"
#include "vm_profiler/os/files.h"

namespace vmp {
namespace {

struct Writer {
  Format format;
  std::string_view extension;
  std::string (*write)(const Profile&);
};

constexpr std::array kWriters = {
    Writer{Format::kFolded, ".folded", internal::ToFolded},
    Writer{Format::kHtml, ".html", internal::ToHtml},
    Writer{Format::kFirefox, ".json", internal::ToFirefox},
    Writer{Format::kFirefoxGzip, ".json.gz", internal::ToFirefox},
    Writer{Format::kPprof, ".pb.gz", internal::ToPprof},
    Writer{Format::kCpuProfile, ".cpuprofile", internal::ToCpuProfile},
};

bool WriteGzipped(std::string_view bytes, std::ostream& out) {
  // zlib's default takes over twice as long, to make a real profile less than a tenth smaller.
  constexpr int kLevel = 3;
  constexpr int kGzipWindowBits = 15 + 16;
  constexpr size_t kBlockSize = size_t{1} << 16;
  z_stream stream{};
  if (deflateInit2(&stream, kLevel, Z_DEFLATED, kGzipWindowBits, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    return false;
  std::string block(kBlockSize, '\0');
  int status = Z_OK;
  while (status == Z_OK) {
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    const auto offered = stream.avail_in = static_cast<uInt>(std::min(bytes.size(), kBlockSize));
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = kBlockSize;
    status = deflate(&stream, offered == bytes.size() ? Z_FINISH : Z_NO_FLUSH);
    bytes.remove_prefix(offered - stream.avail_in);
    out << std::string_view(block).substr(0, kBlockSize - stream.avail_out);
  }
  deflateEnd(&stream);
  return status == Z_STREAM_END;
}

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
  const hook_support::ScopedOwnWork own_work;
  const auto* writer = std::ranges::find(kWriters, format, &Writer::format);
  if (writer == kWriters.end()) return InvalidArgument("the format is unknown");
  const std::string bytes = writer->write(profile);
  if (!writer->extension.ends_with(".gz")) {
    out << std::string_view(bytes);
  } else if (!WriteGzipped(bytes, out)) {
    return Error{ErrorCode::kSystem, "compression failed"};
  }
  if (!out.flush()) return Error{ErrorCode::kSystem, "the output stream failed"};
  return {};
}

Status CheckProfilePath(const std::string& path) {
  const hook_support::ScopedOwnWork own_work;
  if (const Result<Format> format = FormatForPath(path); !format.ok()) return format.error();
  return internal::CheckReplaceable(path);
}

Status SaveProfile(const Profile& profile, const std::string& path) {
  const hook_support::ScopedOwnWork own_work;
  const Result<Format> format = FormatForPath(path);
  if (!format.ok()) return format.error();
  return internal::ReplaceWholeFile(
      path, [&](std::ostream& out) { return Export(profile, format.value(), out); });
}

}  // namespace vmp
