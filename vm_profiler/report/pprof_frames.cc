#include "vm_profiler/report/pprof_frames.h"

#include <boost/algorithm/hex.hpp>

#include "vm_profiler/export/pprof_fields.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/report/readers.h"

namespace vmp::internal {
namespace {

using namespace pprof;
using Kind = Profile::Function::Kind;

const auto& Lookup(const auto& table, uint64_t id, const char* what) {
  const auto found = table.find(id);
  if (found == table.end())
    throw BadProfile(std::string("it refers to a ") + what +
                     " that it does not have, so it is damaged or cut short");
  return found->second;
}

// Go's build ids are not hexadecimal.
std::vector<uint8_t> BuildIdOf(std::string_view text) {
  std::vector<uint8_t> bytes;
  if (text.size() % 2 == 0 &&
      text.find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos)
    boost::algorithm::unhex(text.begin(), text.end(), std::back_inserter(bytes));
  return bytes;
}

uint32_t AsLine(uint64_t number) { return number <= INT32_MAX ? static_cast<uint32_t>(number) : 0; }

}  // namespace

PprofFrames::PprofFrames(const PprofMessage& file, FileBuilder& builder)
    : builder_(builder), strings_(file.Parts(ProfileField::kString)) {
  for (const std::string_view bytes : file.Parts(ProfileField::kLocation)) {
    PprofMessage location(bytes);
    const uint64_t id = location.Number(LocationField::kId);
    locations_.emplace(id, std::move(location));
  }
  for (const std::string_view bytes : file.Parts(ProfileField::kFunction)) {
    PprofMessage function(bytes);
    const uint64_t id = function.Number(FunctionField::kId);
    functions_.emplace(id, std::move(function));
  }
  ReadMappings(file);
}

std::string_view PprofFrames::String(uint64_t index) const {
  if (index >= strings_.size())
    throw BadProfile("it refers to a string that it does not have, so it is damaged or cut short");
  return strings_[index].substr(0, kLongestRegionName);
}

// Frames get offsets in the file for their addresses, which are the same in every run.
void PprofFrames::ReadMappings(const PprofMessage& file) {
  modules_[0] = ModuleIndex::kNone;
  for (const std::string_view bytes : file.Parts(ProfileField::kMapping)) {
    const PprofMessage mapping(bytes);
    const Address start(mapping.Number(MappingField::kStart));
    const uint64_t offset = mapping.Number(MappingField::kFileOffset);
    // One file may have several mappings, so each is a module here.
    modules_[mapping.Number(MappingField::kId)] =
        static_cast<ModuleIndex>(builder_.profile().modules.size());
    builder_.profile().modules.push_back(
        {.path = std::string(String(mapping.Number(MappingField::kFile))),
         .build_id = BuildIdOf(String(mapping.Number(MappingField::kBuildId))),
         .mapping = {start, Address(mapping.Number(MappingField::kLimit)) - start},
         .file_offset = offset,
         .bias = start - offset});
  }
}

void PprofFrames::NoteLeaf(uint64_t location, Tier tier) {
  for (const std::string_view line :
       Lookup(locations_, location, "location").Parts(LocationField::kLine))
    tiers_of_leaves_[PprofMessage(line).Number(LineField::kFunctionId)] = tier;
}

// Generated code has no mapping, and a script has a file.
Tier PprofFrames::GuessTier(const PprofMessage& location, uint64_t function) const {
  if (location.Number(LocationField::kMappingId) != 0) return Tier::kNative;
  if (const auto leaf = tiers_of_leaves_.find(function); leaf != tiers_of_leaves_.end())
    return leaf->second == Tier::kNative || leaf->second == Tier::kStub ? leaf->second : Tier::kJit;
  if (!String(Lookup(functions_, function, "function").Number(FunctionField::kFile)).empty())
    return Tier::kJit;
  return tiers_of_leaves_.empty() ? Tier::kNative : Tier::kStub;
}

FunctionIndex PprofFrames::ReadFunction(uint64_t id, Tier tier, ModuleIndex module) {
  const PprofMessage& message = Lookup(functions_, id, "function");
  SourceFunction function{std::string(String(message.Number(FunctionField::kName))),
                          std::string(String(message.Number(FunctionField::kFile))),
                          AsLine(message.Number(FunctionField::kStartLine))};
  if (function.name.empty()) function.name = String(message.Number(FunctionField::kSystemName));
  std::optional<Kind> kind = AsEnumerator(message.Find(FunctionField::kKind), Kind::kUnnamedNative);
  if (kind == Kind::kUnnamedNative) kind = Kind::kNative;  // There is no file to name it from.
  if (!kind && IsNameOfNote(function.name)) kind = Kind::kNote;
  if (!kind) return builder_.AddFunction(function, tier, module);
  return builder_.AddFunction({function.name, function.file, function.line, *kind, module});
}

FunctionIndex PprofFrames::NameByAddress(ModuleIndex module, uint64_t address) {
  builder_.profile().warnings.insert(
      "the file has addresses with no names. `pprof -proto` can add those");
  const std::string file(module != ModuleIndex::kNone ? FileName(builder_.profile()[module].path)
                                                      : "");
  return builder_.AddFunction({file + '+' + ToHex(address)}, Tier::kNative, module);
}

std::vector<FrameIndex> PprofFrames::ReadLocation(const PprofMessage& location,
                                                  std::optional<Tier> tier) {
  const ModuleIndex module =
      Lookup(modules_, location.Number(LocationField::kMappingId), "mapping");
  uint64_t address = location.Number(LocationField::kAddress);
  if (module != ModuleIndex::kNone && address != 0)
    address -= builder_.profile()[module].bias.value();
  const std::vector<std::string_view> lines = location.Parts(LocationField::kLine);
  if (lines.empty())
    return {builder_.AddFrame({.function = NameByAddress(module, address), .address = address})};

  if (const auto own = AsEnumerator(location.Find(LocationField::kTier), Tier::kJit)) tier = own;
  if (!tier) tier = GuessTier(location, PprofMessage(lines.back()).Number(LineField::kFunctionId));
  std::vector<FrameIndex> frames;
  FunctionIndex outermost{};
  for (size_t i = lines.size(); i-- > 0;) {
    const PprofMessage line(lines[i]);
    Profile::Frame frame{
        .function = ReadFunction(line.Number(LineField::kFunctionId), *tier, module),
        .position = {AsLine(line.Number(LineField::kLine)),
                     AsLine(line.Number(LineField::kColumn))},
        .tier = *tier,
        .inline_depth = static_cast<uint32_t>(frames.size()),
        .inlined_into = outermost,
        .address = address};
    if (builder_.profile()[frame.function].kind == Kind::kNote) frame.tier = Tier::kNative;
    if (frames.empty()) {
      outermost = frame.function;
      frame.provenance = AsEnumerator(location.Find(LocationField::kProvenance), Provenance::kNone)
                             .value_or(Provenance::kNone);
    }
    if (const uint64_t code = location.Number(LocationField::kCode) - 1;
        i == 0 && code < builder_.profile().code.size()) {
      frame.code = static_cast<CodeIndex>(code);
      frame.code_offset = static_cast<CodeOffset>(location.Number(LocationField::kCodeOffset));
    }
    frames.push_back(builder_.AddFrame(frame));
  }
  return frames;
}

const std::vector<FrameIndex>& PprofFrames::FramesAt(uint64_t id, std::optional<Tier> tier) {
  std::vector<FrameIndex>& frames = frames_[{id, tier}];
  if (frames.empty()) frames = ReadLocation(Lookup(locations_, id, "location"), tier);
  return frames;
}

StackIndex PprofFrames::StackOf(std::span<const uint64_t> locations,
                                std::optional<Tier> tier_of_leaf) {
  if (locations.empty()) return builder_.AddStack(StackIndex::kNone, builder_.AddNote("unknown"));
  StackIndex stack = StackIndex::kNone;
  for (size_t i = locations.size(); i-- > 0;)
    stack = builder_.Push(stack, FramesAt(locations[i], i == 0 ? tier_of_leaf : std::nullopt));
  return stack;
}

}  // namespace vmp::internal
