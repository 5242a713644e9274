#include <algorithm>
#include <charconv>

#include "vm_profiler/export/text.h"
#include "vm_profiler/report/file_builder.h"
#include "vm_profiler/report/readers.h"

namespace vmp::internal {
namespace {

constexpr std::string_view kBlanks = " \t\r";

std::string_view Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

// Takes what comes before the separator off the front of `text`.
std::string_view TakeUpTo(char separator, std::string_view& text) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

template <typename Number>
std::optional<Number> AsNumber(std::string_view text) {
  Number number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  return failure == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                    : std::nullopt;
}

// For a label that ends in `open`, some text and `close`: what comes before, and that text.
std::optional<std::pair<std::string_view, std::string_view>> SplitSuffix(std::string_view label,
                                                                         std::string_view open,
                                                                         char close) {
  const size_t at = label.rfind(open);
  if (at == std::string_view::npos || at == 0 || !label.ends_with(close)) return std::nullopt;
  return std::pair(label.substr(0, at),
                   label.substr(at + open.size(), label.size() - at - open.size() - 1));
}

// What a label says of its frame.
struct Label {
  SourceFrame frame;
  Tier tier = Tier::kNative;
  bool is_inlined = false;
};

Label ParseLabel(std::string_view text) {
  const auto named = [](std::string_view name) { return SourceFrame{{std::string(name)}}; };
  if (const auto ours = SplitSuffix(text, " [", ']')) {
    const auto [name, suffix] = *ours;
    if (suffix == "inlined") return {named(name), Tier::kNative, /*is_inlined=*/true};
    if (suffix == "script") return {named(name), Tier::kJit};
    if (const std::optional<Tier> tier = TierNamed(suffix)) return {named(name), *tier};
  }
  // The suffixes of flamegraph.pl and async-profiler.
  if (const auto theirs = SplitSuffix(text, "_[", ']')) {
    const auto [name, suffix] = *theirs;
    if (suffix == "i") return {named(name), Tier::kNative, /*is_inlined=*/true};
    if (suffix == "j") return {named(name), Tier::kJit};
    if (suffix == "0") return {named(name), Tier::kInterpreted};
    if (suffix == "1") return {named(name), Tier::kBaseline};
  }
  // py-spy's "name (file.py:12)".
  if (const auto place = SplitSuffix(text, " (", ')')) {
    const auto [name, where] = *place;
    const size_t colon = where.rfind(':');
    const auto line = AsNumber<uint32_t>(where.substr(colon + 1));
    if (colon != std::string_view::npos && line && where.substr(0, colon).ends_with(".py"))
      return {{{std::string(name), std::string(where.substr(0, colon))}, {*line}},
              Tier::kInterpreted};
  }
  return {named(text)};
}

class FoldedReader {
 public:
  Profile Read(std::string_view text) && {
    profile().is_aggregated = true;
    const char line_end = text.find('\n') != std::string_view::npos ? '\n' : '\r';
    bool are_all_pairs = true;
    for (size_t number = 1; !text.empty(); ++number) {
      const std::string_view line = Trimmed(TakeUpTo(line_end, text));
      if (line.empty() || line.starts_with('#')) continue;
      const size_t blank = line.find_last_of(kBlanks);
      const auto count = AsNumber<int64_t>(line.substr(blank + 1));
      if (blank == std::string_view::npos || !count) {
        throw BadProfile(
            "line " + std::to_string(number) +
            " does not end in a whole number, so it is cut short or is not a folded stack: " +
            Shortened(line.substr(line.size() - std::min<size_t>(line.size(), 60))));
      }
      const std::string_view stack = Trimmed(line.substr(0, blank));
      const size_t last_word = stack.rfind(' ');
      are_all_pairs &= last_word != std::string_view::npos &&
                       AsNumber<int64_t>(stack.substr(last_word + 1)).has_value();
      AddStack(stack, *count);
    }
    if (profile().threads.empty()) throw BadProfile("it has no stacks");
    if (are_all_pairs)
      throw BadProfile("each line has two counts, as in a difference of two profiles");
    builder_.CountIn("samples");
    return std::move(profile());
  }

 private:
  Profile& profile() { return builder_.profile(); }

  // A profile of several processes begins each stack with one, as "node (pid 12)".
  Profile::Thread& TakeProcess(std::string_view& frames) {
    std::string_view rest = frames;
    const auto process = SplitSuffix(TakeUpTo(';', rest), " (pid ", ')');
    const int64_t id =
        process && !rest.empty() ? AsNumber<int64_t>(process->second).value_or(0) : 0;
    Profile::Thread& thread =
        builder_.AddThread(ThreadId{}, static_cast<uint64_t>(id), "all threads");
    if (process && id != 0) {
      thread.process_id = id;
      thread.program = process->first;
      frames = rest;
    }
    return thread;
  }

  void AddStack(std::string_view labels, int64_t count) {
    Profile::Thread& thread = TakeProcess(labels);
    std::vector<FrameIndex> frames;
    do {
      const std::string_view label = TakeUpTo(';', labels);
      if (!labels.empty() || !SetTierOfLeaf(label, frames))
        frames.push_back(
            FrameFor(label, frames.empty() ? std::nullopt : std::optional(frames.back())));
    } while (!labels.empty());
    Profile::Sample sample{.weight = builder_.Weigh(count),
                           .stack = builder_.Push(StackIndex::kNone, frames),
                           .count = count};
    builder_.JudgeByNotes(sample);
    if (count > 0) thread.samples.push_back(sample);
  }

  // With merged tiers, a stack ends in "fib [script];[baseline]".
  bool SetTierOfLeaf(std::string_view label, std::vector<FrameIndex>& frames) {
    if (frames.empty() || !label.starts_with('[') || !label.ends_with(']')) return false;
    Profile::Frame leaf = profile()[frames.back()];
    const std::optional<Tier> tier = TierNamed(label.substr(1, label.size() - 2));
    if (!tier || leaf.tier != Tier::kJit) return false;
    leaf.tier = *tier;
    frames.back() = builder_.AddFrame(leaf);
    return true;
  }

  // An inlined frame is in its caller's machine code, and so has that one's tier.
  FrameIndex FrameFor(std::string_view text, std::optional<FrameIndex> caller) {
    if (const auto known = frames_.find(text); known != frames_.end()) return known->second;
    if (IsNameOfNote(text))
      return frames_[text] = builder_.AddNote(text.substr(1, text.size() - 2));
    profile().merges_tiers |= text.ends_with(" [script]");
    const Label label = ParseLabel(text);
    Profile::Frame frame{.position = label.frame.position, .tier = label.tier};
    if (label.is_inlined && caller) {
      const Profile::Frame outer = profile()[*caller];
      frame.tier = outer.tier;
      frame.inline_depth = outer.inline_depth + 1;
      frame.inlined_into = outer.inline_depth > 0 ? outer.inlined_into : outer.function;
    }
    frame.function = builder_.AddFunction(label.frame.function, frame.tier);
    const FrameIndex index = builder_.AddFrame(frame);
    if (!label.is_inlined) frames_[text] = index;
    return index;
  }

  FileBuilder builder_;
  std::unordered_map<std::string_view, FrameIndex> frames_;  // Of labels that mean one frame.
};

}  // namespace

Profile ReadFolded(std::string_view text) { return FoldedReader().Read(text); }

}  // namespace vmp::internal
