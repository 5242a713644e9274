#include "vm_profiler/channel/wire.h"

#include <algorithm>
#include <cstring>

namespace vmp::cli {
namespace {

template <typename T, typename Of>
concept Is = std::same_as<std::remove_const_t<T>, Of>;

// Each overload lists a struct's members once, for both the encoder and the decoder.
void Members(auto& io, Is<Profile::Module> auto& it) { io(it.path, it.build_id); }
void Members(auto& io, Is<Profile::Function> auto& it) {
  io(it.name, it.file, it.line, it.kind, it.module);
}
void Members(auto& io, Is<Profile::Marker> auto& it) {
  io(it.name, it.detail, it.start, it.end, it.stack, it.labels);
}
void Members(auto& io, Is<Profile::Thread> auto& it) {
  io(it.id, it.name, it.samples, it.counts, it.failure, it.markers, it.serial, it.allocations,
     it.process_id, it.program);
}
void Members(auto& io, Is<Profile::Counter> auto& it) { io(it.unit, it.points, it.process_id); }
void Members(auto& io, Is<Profile> auto& it) {
  io(it.program, it.process_id, it.clock, it.interval, it.start_time, it.duration, it.modules,
     it.functions, it.frames, it.stacks, it.label_sets, it.threads, it.counters, it.script_sources,
     it.metric, it.allocation_interval, it.lost_allocations, it.types, it.earlier_frees);
}

using SharedText = std::shared_ptr<const std::string>;
template <typename T>
concept Map = requires { typename T::mapped_type; };

struct Encoder {
  void operator()(const auto&... values) { (Write(values), ...); }

  template <typename T>
  void Write(const T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::same_as<T, SharedText>) {
      Write(*value);
    } else if constexpr (Map<T>) {
      Write(value.size());
      for (const auto& [key, mapped] : value) (*this)(key, mapped);
    } else if constexpr (std::ranges::range<T>) {
      Write(value.size());
      for (const auto& item : value) Write(item);
    } else {
      Members(*this, value);
    }
  }

  std::string bytes;
};

struct Decoder {
  void operator()(auto&... values) { (Read(values), ...); }

  template <typename T>
  void Read(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      failed = failed || rest.size() < sizeof value;
      if (failed) return;
      std::memcpy(static_cast<void*>(&value), rest.data(), sizeof value);
      rest.remove_prefix(sizeof value);
    } else if constexpr (std::same_as<T, SharedText>) {
      std::string text;
      Read(text);
      value = std::make_shared<const std::string>(std::move(text));
    } else if constexpr (Map<T>) {
      for (size_t left = ReadCount(); left > 0; --left) {
        std::string key;
        Read(key);
        Read(value[key]);
      }
    } else if constexpr (std::ranges::range<T>) {
      value.resize(ReadCount());
      for (auto& item : value) Read(item);
    } else {
      Members(*this, value);
    }
  }

  size_t ReadCount() {
    size_t count = 0;
    Read(count);
    failed = failed || count > rest.size();
    return failed ? 0 : count;
  }

  std::string_view rest;
  bool failed = false;
};

bool IndexesAreSound(const Profile& profile) {
  const auto within = [](auto index, const auto& table) { return Raw(index) < table.size(); };
  bool sound = true;
  for (const Profile::Function& function : profile.functions) {
    const bool needs_module = function.kind == Profile::Function::Kind::kUnnamedNative;
    sound &= within(function.module, profile.modules) ||
             (function.module == ModuleIndex::kNone && !needs_module);
  }
  for (const Profile::Frame& frame : profile.frames) {
    sound &=
        within(frame.function, profile.functions) && within(frame.inlined_into, profile.functions);
  }
  for (size_t i = 0; i < profile.stacks.size(); ++i) {
    const auto [caller, frame] = profile.stacks[i];
    sound &= within(frame, profile.frames) && (caller == StackIndex::kNone || Raw(caller) < i);
  }
  for (const Profile::Thread& thread : profile.threads) {
    for (const Profile::Sample& sample : thread.samples) {
      sound &= within(sample.stack, profile.stacks) && within(sample.labels, profile.label_sets);
    }
    for (const Profile::Allocation& block : thread.allocations) {
      sound &= within(block.stack, profile.stacks) && within(block.labels, profile.label_sets) &&
               (block.type == TypeIndex::kNone || within(block.type, profile.types));
    }
    for (const Profile::Marker& marker : thread.markers) {
      sound &= (marker.stack == StackIndex::kNone || within(marker.stack, profile.stacks)) &&
               within(marker.labels, profile.label_sets);
    }
  }
  return sound;
}

}  // namespace

std::string Encode(const Profile& profile) {
  Encoder encoder;
  encoder(profile);
  return std::move(encoder.bytes);
}

std::optional<Profile> Decode(std::string_view bytes) {
  Decoder decoder{bytes};
  Profile profile;
  decoder(profile);
  if (decoder.failed || !decoder.rest.empty() || !IndexesAreSound(profile)) return std::nullopt;
  return profile;
}

}  // namespace vmp::cli
