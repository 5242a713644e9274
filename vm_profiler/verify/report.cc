#include <algorithm>
#include <ostream>

#include "codemap/internal/registry.h"
#include "vm_profiler/discover/module_table.h"
#include "vm_profiler/images/symbols.h"
#include "vm_profiler/target/local_target.h"
#include "vm_profiler/verify/findings.h"
#include "vm_profiler/verify/stepper/single_step.h"
#include "vm_profiler/walk/advice.h"

namespace vmp {
namespace internal {
namespace {

class PlaceNames {
 public:
  explicit PlaceNames(const CodeMap& code) : code_(code) {}

  // A return address is named by the function of its call, but shown as it is.
  std::string Of(const Findings::Place& place, bool is_return_address) {
    const uint32_t skew = is_return_address ? 1 : 0;
    const std::optional<LocationDescription> description = code_.Describe(place.location);
    if (description && description->tier != Tier::kNative) {
      return description->frames[0].function.name + '+' + ToHex(Raw(place.location.offset) + skew);
    }
    // The code map being verified need not be one whose modules are known here.
    modules_.Refresh();
    const std::optional<CodeLocation> native = CodeMap::Reader(native_code_).Find(place.address);
    if (!native) return ToHex(place.address.value() + skew);
    const std::shared_ptr<const Image> image = modules_.Find(native->region);
    if (image == nullptr) return ToHex(place.address.value() + skew);
    const uint64_t address = image->FileAddress(native->offset);
    std::unique_ptr<Symbols>& symbols = symbols_[image.get()];
    if (symbols == nullptr) symbols = OpenSymbols(image->loaded().path, image);
    const std::string in_file = std::string(FileName(image->loaded().path)) + '+';
    const std::string name = symbols->FunctionName(address);
    const std::string exact = in_file + ToHex(address + skew);
    return name.starts_with(in_file) ? exact : name + " at " + exact;
  }

  std::vector<std::string> Of(std::span<const Findings::Place> stack) {
    std::vector<std::string> names;
    names.reserve(stack.size());
    for (const Findings::Place& place : stack) names.push_back(Of(place, !names.empty()));
    return names;
  }

 private:
  const CodeMap& code_;
  CodeMap native_code_;
  LocalTarget process_;
  ModuleTable modules_{process_, native_code_, ModuleTable::Import::kOnDemand};
  std::map<const Image*, std::unique_ptr<Symbols>> symbols_;
};

Mismatch MismatchOf(const Findings::Fault& fault, PlaceNames& names) {
  const size_t into_instruction = fault.culprit.address - fault.instruction_address;
  const auto start = static_cast<CodeOffset>(Raw(fault.culprit.location.offset) - into_instruction);
  return {fault.culprit.location,
          names.Of(fault.culprit, /*is_return_address=*/false),
          Disassemble(std::span(fault.instruction.bytes).first(fault.instruction.size), start),
          fault.rule,
          std::string(fault.problem),
          names.Of(fault.expected),
          names.Of(fault.actual),
          fault.steps};
}

// Decodes from the start, and falls back in step at each instruction that was reached. Data in the
// code shows as instructions that were never reached.
RegionCoverage CoverageOf(RegionId id, const LocationDescription& description,
                          const Findings::Code& code) {
  RegionCoverage coverage{
      id, description.frames[0].function.name, description.tier,
      static_cast<size_t>(std::count(code.reached.begin(), code.reached.end(), true))};
  for (size_t offset = 0; offset < code.bytes.size();) {
    const auto rest = std::span(code.bytes).subspan(offset);
    const size_t size = std::max<size_t>(InstructionSize(rest), 1);
    if (!code.reached[offset]) {
      const auto at = static_cast<CodeOffset>(offset);
      coverage.never_reached.push_back({at, size, Disassemble(rest, at)});
    }
    const size_t end = offset + size;
    for (++offset; offset < end && !code.reached[offset];) ++offset;
  }
  return coverage;
}

std::vector<RegionCoverage> CoverageOfAll(const Findings& findings, const CodeMap& code) {
  std::vector<RegionCoverage> all;
  for (const auto& [id, seen] : findings.code) {
    if (const auto description = code.Describe({id}))
      all.push_back(CoverageOf(id, *description, seen));
  }
  for (const RegionId id : CodeMapAccess::Of(code).List(Layer::kRegion)) {
    const std::optional<LocationDescription> description = code.Describe({id});
    const std::optional<AddressRange> range = code.RangeOf(id);
    if (findings.code.contains(id) || !description || !range ||
        description->tier == Tier::kInterpreted ||
        CodeMap::Reader(code).Find(range->start) != CodeLocation{id}) {
      continue;  // The last test leaves out aliases.
    }
    Findings::Code unseen({});
    unseen.reached.resize(range->size);
    unseen.bytes.resize(range->size);
    if (TryCopyMemory(range->start, unseen.bytes))
      all.push_back(CoverageOf(id, *description, unseen));
  }
  std::ranges::sort(all, {}, &RegionCoverage::region);
  return all;
}

void PrintStack(std::ostream& out, const char* title, const std::vector<std::string>& stack,
                size_t count) {
  for (size_t i = 0; i < std::min(count, stack.size()); ++i) {
    out << (i == 0 ? title : "            ") << stack[i] << '\n';
  }
  if (stack.size() > count) out << "            ... and " << stack.size() - count << " more\n";
}

void Print(std::ostream& out, const Mismatch& mismatch) {
  out << mismatch.place << ": " << mismatch.problem << ", at " << mismatch.steps
      << (mismatch.steps == 1 ? " step\n" : " steps\n") << "  code      " << mismatch.disassembly
      << "\n  rule      " << (mismatch.rule ? ToString(*mismatch.rule) : "none") << '\n';
  if (mismatch.rule) out << "  source    " << NameOf(mismatch.rule->provenance) << '\n';
  for (const WalkEnd end : {WalkEnd::kBadRecord, WalkEnd::kWrongTier}) {
    if (mismatch.problem == ToString(end)) out << "  cause     " << AdviceFor(end) << '\n';
  }
  const auto agreed =
      std::ranges::mismatch(mismatch.expected, mismatch.actual).in1 - mismatch.expected.begin();
  const size_t count = std::min<size_t>(static_cast<size_t>(agreed), 16) + 3;
  PrintStack(out, "  expected  ", mismatch.expected, count);
  PrintStack(out, "  actual    ", mismatch.actual, count);
}

// Runs of instructions are shown by their first and last offsets.
void Print(std::ostream& out, const RegionCoverage& coverage) {
  out << coverage.name << " [" << ToString(coverage.tier) << "]: reached " << coverage.reached_count
      << " of " << coverage.reached_count + coverage.never_reached.size() << " instructions";
  const auto& missed = coverage.never_reached;
  for (size_t first = 0, last = 0; first < missed.size(); first = ++last) {
    while (last + 1 < missed.size() &&
           Raw(missed[last + 1].offset) == Raw(missed[last].offset) + missed[last].size) {
      ++last;
    }
    out << (first == 0 ? "; never " : " ") << ToHex(Raw(missed[first].offset));
    if (last != first) out << '-' << ToHex(Raw(missed[last].offset));
  }
  out << '\n';
}

}  // namespace

VerifyReport MakeReport(const Findings& findings, const CodeMap& code) {
  VerifyReport report{.steps = findings.steps,
                      .exact_steps = findings.steps,
                      .coverage = CoverageOfAll(findings, code),
                      .stopped_early = std::string(findings.stopped_early),
                      .frames_by_provenance = findings.frames_by_provenance};
  const auto names = std::make_unique<PlaceNames>(code);  // It has fork-aware mutexes.
  for (const auto& [culprit, fault] : findings.faults) {
    if (fault.steps == 0) continue;
    report.exact_steps -= fault.steps;
    report.mismatches.push_back(MismatchOf(fault, *names));
  }
  std::ranges::stable_sort(report.mismatches, std::greater(), &Mismatch::steps);
  return report;
}

}  // namespace internal

std::ostream& operator<<(std::ostream& out, const VerifyReport& report) {
  constexpr size_t kMismatchesShown = 50;
  for (const RegionCoverage& coverage : report.coverage) internal::Print(out, coverage);
  for (size_t i = 0; i < std::min(kMismatchesShown, report.mismatches.size()); ++i) {
    internal::Print(out, report.mismatches[i]);
  }
  if (report.mismatches.size() > kMismatchesShown) {
    out << "... and " << report.mismatches.size() - kMismatchesShown << " more wrong addresses\n";
  }
  if (!report.stopped_early.empty())
    out << "stepping stopped early: " << report.stopped_early << '\n';
  out << internal::ProvenanceLine(report.frames_by_provenance);
  return out << "exact at " << report.exact_steps << " of " << report.steps << " instructions\n";
}

}  // namespace vmp
