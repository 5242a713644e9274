#include "tests/fuzz/targets.h"

#include <algorithm>

#include "codemap/code_map.h"
#include "codemap/eh_frame/extent.h"
#include "codemap/eh_frame/function.h"
#include "codemap/eh_frame/import.h"
#include "codemap/eh_frame/indexed_eh_frame.h"
#include "codemap/infer/infer.h"
#include "jit_test_vm/language/bytecode.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/outside_targets.h"
#include "tests/fuzz/tracer_target.h"
#include "tests/fuzz/walker_target.h"
#include "vm_profiler/discover/listing.h"

namespace vmp::fuzz {
namespace {

using namespace std::string_literals;

// A table that was built is one that the code map takes, and gives back unchanged.
void RequireUsable(const UnwindTable& rules, AddressRange code) {
  CodeMap map;
  Require(map.Add({.range = code, .rules = rules}).ok());
  const CodeMap::Reader reader(map);
  for (size_t i = 0; i < rules.row_count(); ++i)
    Require(reader.RuleAt(code.start + Raw(rules.row(i).start)) == rules.row(i).rule);
}

bool BuildRules(Bytes bytes) {
  const Result<UnwindTable> rules = Input(bytes).TakeTable();
  if (!rules.ok()) {
    Require(!rules.error().message.empty());
    return false;
  }
  RequireUsable(rules.value(), kCode);
  RequireUsable(rules->Slice(CodeOffset{3}, 9), {kCode.start, 9});
  return rules->row_count() > 0;
}

// Reads single rules as a signal handler would, through an index that names the record at `offset`.
void SeekRules(internal::PlacedBytes section, int32_t offset) {
  const Address index_address = section.address;
  const auto function = static_cast<int32_t>(kCode.start.value() - index_address.value());
  // After the version and the encodings come the section's address, the count, and one entry.
  const std::array<int32_t, 5> index = {0x3b031b01, -4, 1, function, offset};
  const auto functions = internal::IndexedEhFrame::Open(
      {{reinterpret_cast<const uint8_t*>(index.data()), sizeof index}, index_address}, section);
  for (size_t at = 0; functions && at < kCode.size; at += 17) {
    internal::Fde fde;
    AddressRange extent;
    internal::LooseRule rule;
    if (functions->Find(kCode.start + at, fde, extent)) {
      Require(extent.Contains(kCode.start + at));
      (void)internal::ReadRuleIn(section, fde, kCode.start + at, rule);
    }
  }
}

// The same bytes as a .debug_frame, and as what a JIT passes to __register_frame a record at a
// time.
void ReadOtherForms(Bytes bytes) {
  const Result<ImportedRules> imported =
      internal::ImportFunctions(internal::ReadDebugFrameFdes(bytes, Address()), kCode, {});
  if (imported.ok()) RequireUsable(imported->rules, kCode);

  const Address start(0x2000);
  const auto word_at = [&](Address address) {
    return address - start < bytes.size() ? Input(bytes.subspan(address - start)).Take<uint32_t>()
                                          : 0;
  };
  internal::RegistrationScanner scanner;
  for (Address record = start; word_at(record) != 0; record = record + 4 + word_at(record))
    Require(scanner.Scan(record, word_at).records.start == record);
}

bool ReadEhFrame(Bytes bytes) {
  ReadOtherForms(bytes);
  const Result<ImportedRules> imported = ImportEhFrame(bytes, Address(0x2000), kCode);
  if (imported.ok()) RequireUsable(imported->rules, kCode);
  // The first function follows the first record, whose length is its first byte.
  if (!bytes.empty()) SeekRules({bytes, Address(0x2000)}, bytes[0] + 4);
  return imported.ok() && imported->rules.row_count() > 0;
}

bool Infer(Bytes bytes) {
  if (bytes.size() < 2) return false;
  const Bytes code = bytes.subspan(1);
  const InferOptions options{.callees_pop_arguments = (bytes[0] & 1) != 0,
                             .first_call_builds_frame = (bytes[0] & 2) != 0};
  const InferredRules inferred = InferRules(code, kCode.start, options).value();
  Require(inferred.unsure_instructions <= inferred.instructions);
  RequireUsable(inferred.rules, {kCode.start, code.size()});
  return inferred.instructions > 1;
}

// A file that arrives in two parts lists what it does when it arrives whole.
bool ReadListings(Bytes bytes) {
  const auto read = [&](size_t cut) {
    std::vector<std::pair<Address, std::string>> entries;
    internal::JitdumpParser parser;
    std::string unread_map;
    std::string unread_dump;
    for (const Bytes part : {bytes.first(cut), bytes.subspan(cut)}) {
      for (const auto& listed :
           {internal::ParsePerfMap(unread_map.append(part.begin(), part.end())),
            parser.Parse(unread_dump.append(part.begin(), part.end()))}) {
        for (const internal::ListedCode& code : listed)
          entries.emplace_back(code.region.range.start, code.region.function.name);
      }
    }
    std::ranges::sort(entries);
    return entries;
  };
  const auto whole = read(0);
  Require(whole == read(bytes.size() / 2));
  return !whole.empty();
}

bool CompileScript(Bytes bytes) {
  constexpr std::array<std::string_view, 1> kHostFunctions = {"print"};
  const auto program = jit_test_vm::CompileProgram("f.vm", std::string(bytes.begin(), bytes.end()),
                                                   kHostFunctions, bytes.size() % 2 == 0);
  Require(program.ok() || program.error().message.starts_with("f.vm:"));
  return program.ok();
}

std::string Words(std::initializer_list<uint32_t> words) {
  return {reinterpret_cast<const char*>(words.begin()), words.size() * sizeof(uint32_t)};
}

}  // namespace

const std::vector<Target>& Targets() {
  // One row: cfa=rsp+8 ra=[cfa-8].
  static const std::string kTable = "\0\1\0\0\0\7\1\2\0\xff\0"s;
  static const std::vector<Target> kOwn = {
      {"rules", BuildRules, kTable},
      {"walker", [](Bytes bytes) { return WalkStacks(bytes); }, kTable + WalkerSeedAfterTable()},
      // A CIE, and an FDE for a function that pushes rbp.
      {"eh_frame", ReadEhFrame,
       Words({20, 0}) + "\1zR\0\1\x78\x10\1\3\x0c\7\x08\x90\1\0\0"s +
           Words({20, 28, 0x1000, 0x20}) + "\0\x41\x0e\x10\x86\2\0\0"s + Words({0})},
      {"infer", Infer, "\0\x55\x48\x89\xe5\x53\x85\xff\x74\x02\xff\xd0\x5b\xc9\xc2\x08\0"s},
      {"tracer", TraceCode, TracerSeed()},
      // A jitdump's header and a record that loads code, and then a perf map.
      {"listings", ReadListings,
       Words({0x4a695444, 1, 40, 62, 0,      1, 0,      0, 0, 0, 0, 60,
              0,          0, 1,  1,  0x1000, 0, 0x1000, 0, 2, 0, 0, 0}) +
           "f\0\x90\xc3\n1000 20 f g\r\n0x2A00 0x1 h\n"s},
      {"parser", CompileScript,
       "let n = 1_0; // a\nfn f(a, b) { if a < 2 { return f(b, -a); } else { while !b { b = b % 3; "
       "} } }\nprint(f(n, 2));"},
  };
  static const std::vector<Target> kTargets = [] {
    std::vector<Target> all = OutsideTargets();
    all.insert(all.begin(), kOwn.begin(), kOwn.end());
    return all;
  }();
  return kTargets;
}

}  // namespace vmp::fuzz
