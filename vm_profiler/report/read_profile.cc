#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <boost/locale/encoding_utf.hpp>
#include <memory>

#include "vm_profiler/report/readers.h"

namespace vmp::internal {
namespace {

constexpr size_t kBlockSize = size_t{1} << 16;

void CheckSize(size_t size) {
  if (size > kLargestProfileFile) {
    throw BadProfile("it holds more than " + std::to_string(kLargestProfileFile >> 20) +
                     " MiB, which is the most that can be read");
  }
}

std::string ReadAll(std::istream& in) {
  std::string bytes;
  for (std::string block(kBlockSize, '\0'); in;) {
    in.read(block.data(), kBlockSize);
    bytes.append(block, 0, static_cast<size_t>(in.gcount()));
    CheckSize(bytes.size());
  }
  if (in.bad()) throw BadProfile("it cannot be read");
  return bytes;
}

// Files that were gzipped and then joined are read as one, as gzip reads them.
std::string Gunzip(std::string_view packed) {
  constexpr int kGzipWindowBits = 15 + 16;
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size())};
  if (inflateInit2(&stream, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end(&stream, inflateEnd);
  std::string bytes;
  for (std::string block(kBlockSize, '\0');;) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = kBlockSize;
    const int status = inflate(&stream, Z_NO_FLUSH);
    bytes.append(block, 0, kBlockSize - stream.avail_out);
    CheckSize(bytes.size());
    if (status == Z_STREAM_END && stream.avail_in == 0) return bytes;
    if (status == Z_STREAM_END) {
      inflateReset(&stream);
    } else if (status != Z_OK) {
      throw BadProfile(status == Z_BUF_ERROR ? "it is cut short"
                                             : "its compressed data is damaged");
    }
  }
}

// A pprof file has small numbers, and so control characters, within its first few bytes.
bool IsText(std::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, 64), [](unsigned char byte) {
    return byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
  });
}

void RefuseOtherFormats(std::string_view bytes) {
  constexpr std::array<std::pair<std::string_view, const char*>, 6> kSignatures = {{
      {"{\"", "JSON"},
      {"{\n", "JSON"},
      {"<!doctype", "a web page"},
      {"PERFILE2", "a recording of perf's"},
      {"FLR", "a JDK flight recording"},
      {"\177ELF", "a program"},
  }};
  for (const auto& [signature, what] : kSignatures) {
    if (bytes.starts_with(signature))
      throw BadProfile(std::string("it is ") + what +
                       ", and only pprof and folded files can be read");
  }
}

Profile Parse(std::string bytes) {
  if (bytes.starts_with("\x1f\x8b")) bytes = Gunzip(bytes);
  // PowerShell saves whatever is redirected as UTF-16.
  if (bytes.starts_with("\xff\xfe")) {
    const auto* const units = reinterpret_cast<const char16_t*>(bytes.data());
    bytes = boost::locale::conv::utf_to_utf<char>(units, units + bytes.size() / 2);
  }
  std::string_view contents = bytes;
  if (contents.starts_with("\uFEFF")) contents.remove_prefix(3);
  RefuseOtherFormats(contents);
  return IsText(contents) ? ReadFolded(contents) : ReadPprof(contents);
}

}  // namespace

Result<Profile> ReadProfile(std::istream& in) try {
  return Parse(ReadAll(in));
} catch (const BadProfile& bad) {
  return InvalidArgument(bad.what());
}

}  // namespace vmp::internal
