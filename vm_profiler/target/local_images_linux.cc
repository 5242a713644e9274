// The part of LocalTarget that asks the dynamic loader which images it has.
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstring>

#include "vm_profiler/base/locks.h"
#include "vm_profiler/target/local_target.h"
#include "vm_profiler/target/process_linux.h"

namespace vmp::internal {
namespace {

// Calls `visit` with each image of our own link namespace for as long as that returns true, under
// the loader's lock.
template <typename Visitor>
void IterateImages(Visitor visit) {
  CheckLockOrder(LockRank::kLoader);
  const ScopedLoaderCall call;
  dl_iterate_phdr([](dl_phdr_info* info, size_t,
                     void* visitor) { return (*static_cast<Visitor*>(visitor))(*info) ? 0 : 1; },
                  &visit);
}

// The list that the loader keeps for debuggers. Since glibc 2.35 it has an entry for each link
// namespace. It is null in a static program.
struct LinkNamespace {
  const LinkNamespace* following() const { return images.r_version >= 2 ? next : nullptr; }

  r_debug images;
  const LinkNamespace* next;
};

// The symbol _r_debug will not do, since a program may hold a stale copy of its first half.
const LinkNamespace* FirstNamespace() {
  const link_map* program = _r_debug.r_map;
  if (program == nullptr) return nullptr;
  for (const ElfW(Dyn)* entry = program->l_ld; entry != nullptr && entry->d_tag != DT_NULL;
       ++entry) {
    if (entry->d_tag == DT_DEBUG) return Address(entry->d_un.d_ptr).As<const LinkNamespace>();
  }
  return nullptr;
}

// Visits nothing unless dlmopen has made a second namespace. The caller holds the loader's lock.
void ForEachImageOfAllNamespaces(const auto& visit) {
  const LinkNamespace* space = FirstNamespace();
  if (space == nullptr || space->following() == nullptr) return;
  for (; space != nullptr; space = space->following()) {
    for (const link_map* image = space->images.r_map; image != nullptr; image = image->l_next)
      visit(*image);
  }
}

// The loader's own count of unloads is wrong once there is a second namespace.
LoaderCounts CountsIn(const dl_phdr_info& info) {
  uint64_t loaded = 0;
  ForEachImageOfAllNamespaces([&loaded](const link_map&) { ++loaded; });
  return {info.dlpi_adds, loaded != 0 ? info.dlpi_adds - loaded : info.dlpi_subs};
}

// A copy of the parts of each image that describe it. The loader's lock keeps them mapped while
// they are copied, but nothing may be allocated under it: the host may have locked its malloc for a
// fork, whose child would then find the loader locked for good. So the room is made beforehand.
class ImageSnapshot {
 public:
  explicit ImageSnapshot(size_t most_images) {
    constexpr size_t kUsualPieces = 4;
    constexpr size_t kUsualBytes = 1024;
    images_.reserve(most_images);
    pieces_.reserve(kUsualPieces * most_images);
    bytes_.reserve(kUsualBytes * most_images);
  }

  bool has_overflowed() const { return has_overflowed_; }
  bool Has(Address bias) const { return std::ranges::count(images_, bias, &Image::bias) > 0; }

  // It leaves out an image whose file has been cut short, so that its headers cannot be read.
  void Add(Address bias, std::span<const Elf64_Phdr> headers, const char* name) {
    if (!LocalMemory().CanRead({Address::Of(headers.data()), headers.size_bytes()})) return;
    has_overflowed_ |= images_.size() == images_.capacity();
    if (has_overflowed_) return;
    const size_t first_piece = pieces_.size();
    const AddressRange header_range{Address::Of(headers.data()), headers.size_bytes()};
    const AddressRange name_range{Address::Of(name), std::strlen(name)};
    Keep(header_range);
    Keep(name_range);
    for (const Elf64_Phdr& header : headers) {
      const Address start = bias + header.p_vaddr;
      if (header.p_type == PT_LOAD && header.p_offset == 0) Keep({start, sizeof(Elf64_Ehdr)});
      if (header.p_type == PT_NOTE) Keep({start, std::min<size_t>(header.p_filesz, kLargestNotes)});
    }
    images_.push_back({bias, header_range, name_range, first_piece, pieces_.size() - first_piece});
  }

  // Call it with the loader's lock released.
  std::vector<LoadedImage> Describe() const {
    std::vector<LoadedImage> described;
    for (const Image& image : images_) {
      described.push_back(Describe(image));
      if (described.back().code.size == 0) described.pop_back();
    }
    return described;
  }

 private:
  struct Piece {
    Address start;
    std::span<const char> bytes;
  };
  struct Image {
    Address bias;
    AddressRange program_headers;
    AddressRange name;
    size_t first_piece;
    size_t piece_count;
  };

  class PieceReader final : public MemoryReader {
   public:
    explicit PieceReader(std::span<const Piece> pieces) : pieces_(pieces) {}

    bool Read(Address from, std::span<uint8_t> to) const override {
      const auto holder = std::ranges::find_if(pieces_, [&](const Piece& piece) {
        return from >= piece.start && from + to.size() <= piece.start + piece.bytes.size();
      });
      if (holder == pieces_.end()) return false;
      std::ranges::copy(holder->bytes.subspan(from - holder->start, to.size()), to.begin());
      return true;
    }

   private:
    std::span<const Piece> pieces_;
  };

  void Keep(AddressRange range) {
    has_overflowed_ |=
        pieces_.size() == pieces_.capacity() || bytes_.size() + range.size > bytes_.capacity();
    if (has_overflowed_) return;
    bytes_.resize(bytes_.size() + range.size);
    const std::span<char> copy = std::span(bytes_).last(range.size);
    if (LocalMemory().LoadBytes(range.start, copy)) pieces_.push_back({range.start, copy});
  }

  LoadedImage Describe(const Image& image) const {
    const PieceReader memory{std::span(pieces_).subspan(image.first_piece, image.piece_count)};
    std::vector<Elf64_Phdr> program_headers(image.program_headers.size / sizeof(Elf64_Phdr));
    std::string name(image.name.size, '\0');
    const auto read = [&memory](AddressRange range, void* to) {
      return memory.Read(range.start, {static_cast<uint8_t*>(to), range.size});
    };
    if (!read(image.program_headers, program_headers.data()) || !read(image.name, name.data()))
      return {};

    const AddressRange vdso_headers{Address(getauxval(AT_SYSINFO_EHDR)), kSmallestPageSize};
    const ImageHeaders headers{
        .bias = image.bias,
        .program_headers = program_headers,
        .is_vdso = vdso_headers.Contains(image.program_headers.start),
        .is_loader = image.bias != Address() && image.bias.value() == getauxval(AT_BASE)};
    LoadedImage described = DescribeImage(headers, memory);
    if (headers.is_vdso) {
      described.path = kVdsoName;
    } else {
      described.path = described.path_to_open = name.empty() ? kThisProgram : name;
    }
    return described;
  }

  std::vector<Image> images_;
  std::vector<Piece> pieces_;
  std::vector<char> bytes_;
  bool has_overflowed_ = false;
};

// dl_iterate_phdr leaves these out. A library's ELF header is at the start of its first segment.
void AddImagesOfOtherNamespaces(ImageSnapshot& snapshot) {
  ForEachImageOfAllNamespaces([&snapshot](const link_map& image) {
    const Address bias(image.l_addr);
    if (snapshot.Has(bias) || !LocalMemory().CanRead({bias, sizeof(Elf64_Ehdr)})) return;
    const Elf64_Ehdr& elf = *bias.As<const Elf64_Ehdr>();
    if (std::memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0) return;
    snapshot.Add(bias, {(bias + elf.e_phoff).As<const Elf64_Phdr>(), elf.e_phnum}, image.l_name);
  });
}

}  // namespace

LoaderCounts LocalTarget::CountLoads() {
  LoaderCounts counts;
  IterateImages([&counts](const dl_phdr_info& info) {
    counts = CountsIn(info);
    return false;
  });
  return counts;
}

ImageList LocalTarget::ListImages() {
  const auto add = [](dl_phdr_info* info, size_t, void* snapshot) {
    static_cast<ImageSnapshot*>(snapshot)->Add(
        Address(info->dlpi_addr), {info->dlpi_phdr, info->dlpi_phnum}, info->dlpi_name);
    return 0;
  };
  for (size_t most_images = 64;; most_images *= 4) {
    ImageList list;
    ImageSnapshot snapshot(most_images);
    // The loader's lock is recursive, so the outer call holds it across both lists.
    IterateImages([&](const dl_phdr_info& first) {
      list.counts = CountsIn(first);
      list.listed_at = MonotonicTime();
      dl_iterate_phdr(add, &snapshot);
      AddImagesOfOtherNamespaces(snapshot);
      return false;
    });
    if (snapshot.has_overflowed()) continue;
    list.images = snapshot.Describe();
    return list;
  }
}

}  // namespace vmp::internal
