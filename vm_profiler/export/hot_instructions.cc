#include "vm_profiler/export/hot_instructions.h"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>

#include "codemap/machine/disassembly.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/export/weights.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/profile/function_names.h"
#include "vm_profiler/profile/profile_builder.h"

namespace vmp::internal {
namespace {

using Row = InstructionListing::Row;

struct SampledInstruction {
  int64_t weight = 0;
  const Profile::Frame* frame = nullptr;
};

struct SampledCode {
  InstructionListing listing;
  std::map<CodeOffset, SampledInstruction> instructions;
  const Profile::Code* code = nullptr;
};

std::string_view LineOf(std::string_view text, uint32_t line) {
  for (; line > 1; --line) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  return text.substr(0, text.find('\n'));
}

std::string SourceOf(const Profile& profile, const Profile::Frame& frame) {
  const Profile::Function& function = profile[frame.function];
  if (frame.position.line == 0) return "";
  std::string source =
      Shortened(FileName(function.file)) + ':' + std::to_string(frame.position.line);
  if (frame.inline_depth > 0) source += " in " + Shortened(ShortName(function));
  const auto script = profile.script_sources.find(function.file);
  if (script == profile.script_sources.end()) return source;
  const std::string text =
      boost::trim_copy(std::string(LineOf(*script->second, frame.position.line)));
  return text.empty() ? source : source + ":  " + Shortened(text);
}

// A JIT may put data among its instructions, which throws a disassembler out of step. But an
// instruction surely begins at each sample, so none is let run across one.
std::vector<Row> RowsOf(const Profile& profile, const SampledCode& sampled) {
  const std::span<const uint8_t> bytes = sampled.code->bytes;
  std::vector<Row> rows;
  auto next = sampled.instructions.begin();
  for (size_t at = 0; at < bytes.size();) {
    Row row{.offset = static_cast<CodeOffset>(at)};
    if (next != sampled.instructions.end() && next->first == row.offset) {
      row.weight = next->second.weight;
      row.source = SourceOf(profile, *next->second.frame);
      ++next;
    }
    const size_t end = next != sampled.instructions.end() ? Raw(next->first) : bytes.size();
    const std::span<const uint8_t> room = bytes.subspan(at, end - at);
    row.text = Disassemble(room, row.offset);
    rows.push_back(std::move(row));
    at +=
        std::min(std::max<size_t>(InstructionSize(room), cpu::kLinkRegister ? 4 : 1), room.size());
  }
  return rows;
}

// A short function is shown whole.
std::vector<Row> NearSamples(const std::vector<Row>& all) {
  constexpr size_t kLongestWhole = 60;
  constexpr size_t kContext = 4;
  if (all.size() <= kLongestWhole) return all;
  std::vector<Row> rows;
  for (size_t i = 0; i < all.size(); ++i) {
    const size_t first = i - std::min(i, kContext);
    const auto around =
        std::span(all).subspan(first, std::min(i + kContext + 1, all.size()) - first);
    if (std::ranges::any_of(around, &Row::weight)) {
      rows.push_back(all[i]);
    } else if (rows.empty() || !rows.back().text.empty()) {
      rows.push_back({.offset = all[i].offset});
    }
  }
  return rows;
}

std::vector<SampledCode> FindSampledCode(const Profile& profile) {
  // A piece of nameless code may reach into the next function, so the function is in the key. A
  // native function whose end is not known has been kept in several lengths, which are all the same
  // code.
  std::map<std::tuple<CodeIndex, Address, FunctionIndex>, SampledCode> found;
  const std::vector<int64_t> weights = WeightsByStack(profile, Profile::Metric::kTime);
  for (size_t stack = 0; stack < weights.size(); ++stack) {
    const Profile::Frame& frame = profile[RunningFrameOf(profile, static_cast<StackIndex>(stack))];
    if (weights[stack] == 0 || frame.code == CodeIndex::kNone ||
        Raw(frame.code_offset) >= profile[frame.code].bytes.size())
      continue;
    const FunctionIndex owner = frame.inline_depth > 0 ? frame.inlined_into : frame.function;
    const Profile::Code& code = profile[frame.code];
    SampledCode& sampled =
        found[{frame.tier == Tier::kNative ? CodeIndex::kNone : frame.code, code.start, owner}];
    if (sampled.code == nullptr || sampled.code->bytes.size() < code.bytes.size())
      sampled.code = &code;
    sampled.listing.function = owner;
    sampled.listing.tier = frame.tier;
    sampled.listing.start = sampled.code->start;
    sampled.listing.sampled_functions.insert({owner, frame.function});
    sampled.listing.weight += weights[stack];
    SampledInstruction& instruction = sampled.instructions[frame.code_offset];
    instruction = {instruction.weight + weights[stack], &frame};
  }
  std::vector<SampledCode> all;
  all.reserve(found.size());
  for (auto& [key, sampled] : found) all.push_back(std::move(sampled));
  return all;
}

}  // namespace

std::vector<InstructionListing> ListHotInstructions(const Profile& profile, size_t most,
                                                    const std::vector<bool>& is_wanted) {
  std::vector<SampledCode> all = FindSampledCode(profile);
  std::erase_if(all, [&is_wanted](const SampledCode& sampled) {
    return !is_wanted.empty() &&
           std::ranges::none_of(sampled.listing.sampled_functions,
                                [&](FunctionIndex function) { return is_wanted[Raw(function)]; });
  });
  std::ranges::stable_sort(all, std::greater(),
                           [](const SampledCode& sampled) { return sampled.listing.weight; });
  std::vector<InstructionListing> listings;
  for (SampledCode& sampled : std::span(all).first(std::min(most, all.size()))) {
    sampled.listing.rows = NearSamples(RowsOf(profile, sampled));
    listings.push_back(std::move(sampled.listing));
  }
  return listings;
}

}  // namespace vmp::internal
