#include "vm_profiler/report/file_builder.h"

#include <algorithm>
#include <array>

#include "vm_profiler/report/readers.h"

namespace vmp::internal {
namespace {

using namespace std::chrono_literals;
using Quality = Profile::Sample::Quality;

constexpr std::array kStacklessNotes = {kKernelNote, kUnsampledNote, kLostNote};
constexpr std::array<std::string_view, 4> kNotesOfDoubt = {"gap", "guessed", "unknown",
                                                           "name lost"};

bool Has(const auto& notes, std::string_view text) { return std::ranges::count(notes, text) > 0; }

std::string_view WithoutBrackets(std::string_view name) {
  return name.starts_with('[') && name.ends_with(']') ? name.substr(1, name.size() - 2) : "";
}

std::optional<WalkEnd> EndNamed(std::string_view text) {
  for (uint8_t end = Raw(WalkEnd::kTooDeep); end <= Raw(WalkEnd::kBadChain); ++end) {
    if (ToString(WalkEnd{end}) == text) return WalkEnd{end};
  }
  return std::nullopt;
}

}  // namespace

StackIndex FileBuilder::Push(StackIndex caller, std::span<const FrameIndex> frames) {
  constexpr size_t kMostStacks = 20'000'000;
  constexpr uint64_t kMostFrames = 500'000'000;
  frames_pushed_ += frames.size();
  if (profile().stacks.size() > kMostStacks || frames_pushed_ > kMostFrames)
    throw BadProfile("it has more than 20 million distinct stacks, or 500 million frames");
  return AddStack(caller, frames);
}

int64_t FileBuilder::Weigh(int64_t amount, int64_t scale) {
  constexpr int64_t kMostWeight = int64_t{1} << 56;  // Over two years, or 64 PiB.
  if (amount < 0) throw BadProfile("it has a negative weight, as a difference of two profiles has");
  if (amount > (kMostWeight - total_weight_) / scale) throw BadProfile("its weights are too large");
  total_weight_ += amount * scale;
  return amount * scale;
}

void FileBuilder::JudgeByNotes(Profile::Sample& sample) const {
  for (StackIndex next = sample.stack; next != StackIndex::kNone; next = profile()[next].caller) {
    const Profile::Function& function = profile()[profile()[profile()[next].frame].function];
    if (function.kind != Profile::Function::Kind::kNote) continue;
    const std::string_view text = WithoutBrackets(function.name);
    const bool is_root = profile()[next].caller == StackIndex::kNone;
    if (is_root && next == sample.stack && Has(kStacklessNotes, text))
      sample.quality = Quality::kNoStack;
    if (is_root) sample.end = EndNamed(text).value_or(WalkEnd::kRoot);
    const bool is_cut = sample.end != WalkEnd::kRoot && sample.end != WalkEnd::kFiber;
    if (is_cut || text == "gap" || text == "guessed") sample.quality = Quality::kIncomplete;
  }
}

// Viewers that know only time then show a count as so many milliseconds. Cycles and bytes are too
// many for that.
void FileBuilder::CountIn(std::string unit) {
  constexpr int64_t kMostAsMilliseconds = 100'000'000;
  profile().counted_unit = std::move(unit);
  profile().interval = total_weight_ <= kMostAsMilliseconds ? 1ms : 1ns;
  for (Profile::Thread& thread : profile().threads) {
    for (Profile::Sample& sample : thread.samples) sample.weight *= profile().interval.count();
  }
}

bool IsNameOfNote(std::string_view name) {
  const std::string_view text = WithoutBrackets(name);
  return Has(kStacklessNotes, text) || Has(kNotesOfDoubt, text) || text == kOwnWorkNote ||
         text == kNoScriptNote || text.ends_with(" failed") || (!text.empty() && EndNamed(text));
}

std::optional<Tier> TierNamed(std::string_view name) {
  for (uint8_t tier = 0; tier <= Raw(Tier::kJit); ++tier) {
    if (ToString(Tier{tier}) == name) return Tier{tier};
  }
  return std::nullopt;
}

}  // namespace vmp::internal
