#include "tests/fuzz/targets.h"

#include <algorithm>
#include <iostream>
#include <source_location>

#include "codemap/code_map.h"
#include "codemap/eh_frame/import.h"
#include "codemap/infer/infer.h"
#include "jit_test_vm/language/bytecode.h"
#include "vm_profiler/interop/listing.h"
#include "vm_profiler/walk.h"

namespace vmp::fuzz {
namespace {

using namespace std::string_literals;

constexpr AddressRange kCode{Address(0x1000), 0x100};

void Require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << where.file_name() << ':' << where.line() << ": the promise is broken\n";
  std::abort();
}

// Takes values from the input, and zeros after its end.
class Input {
 public:
  explicit Input(Bytes bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  Bytes TakeBytes(size_t most) {
    const Bytes taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  template <typename T = uint8_t>
  T Take() {
    T value{};
    std::ranges::copy(TakeBytes(sizeof value), reinterpret_cast<uint8_t*>(&value));
    return value;
  }

  // Mostly small and aligned, as real ones are.
  int32_t TakeOffset() {
    const auto small = Take<int8_t>();
    return small == INT8_MIN ? Take<int32_t>() : small * 8;
  }
  Location TakeLocation() { return {Take<Location::Kind>(), Take<Register>(), TakeOffset()}; }
  UnwindRule TakeRule() {
    UnwindRule rule{{Take<Cfa::Kind>(), Take<Register>(), TakeOffset()}, TakeLocation()};
    const uint8_t extras = Take();
    for (int left = extras & 3; left > 0; --left) {
      const size_t index = Take() % cpu::kRegisterCount;
      rule.registers[index] = TakeLocation();
    }
    if ((extras & 4) != 0)
      rule.interpreter = {TakeLocation(), TakeLocation(), Take(), TakeOffset()};
    if ((extras & 8) != 0) rule.cfa.addend = TakeOffset();
    rule.signal_frame = (extras & 16) != 0;
    return rule;
  }
  Result<UnwindTable> TakeTable() {
    UnwindTableBuilder builder;
    for (int left = Take() % 3; left > 0; --left) builder.AddExpression(TakeBytes(Take() % 32));
    for (int left = Take() % 8; left > 0; --left) {
      const CodeOffset start{Take()};
      Take() == UINT8_MAX ? builder.AddGap(start) : builder.Add(start, TakeRule());
    }
    return builder.Build();
  }

 private:
  Bytes rest_;
};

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

// The stack is a heap block, so that AddressSanitizer sees a read outside it.
bool WalkStack(Bytes bytes) {
  Input input(bytes);
  const Result<UnwindTable> rules = input.TakeTable();
  if (!rules.ok()) return false;
  CodeMap map;
  map.Add({.range = kCode, .rules = rules.value()}).value();
  map.Add({.range = {kCode.end(), kCode.size}, .tier = Tier::kInterpreted}).value();
  std::vector<Address> stack(64);
  ThreadStacks stacks;
  stacks.own.bounds = {Address::Of(stack.data()), stack.size() * sizeof(Address)};
  const auto take_word = [&] {
    const uint8_t kind = input.Take();
    if (kind == UINT8_MAX) return Address(input.Take<uintptr_t>());
    return kind % 2 == 0 ? kCode.start + kind * size_t{2} + 1
                         : stacks.own.bounds.start + kind * size_t{4} - 12;
  };
  Context context;
  context.registers.set_pc(take_word());
  context.registers.Set(cpu::kStackPointer, take_word());
  for (int left = input.Take() % 16; left > 0; --left) {
    const auto reg = static_cast<Register>(input.Take() % cpu::kRegisterCount);
    context.registers.Set(reg, take_word());
  }
  std::ranges::generate(stack, take_word);
  std::vector<Frame> frames(16);
  const WalkResult walk = Walk(CodeMap::Reader(map), context, stacks, frames);
  Require(walk.frame_count >= 1 && walk.frame_count <= frames.size());
  Require(!walk.complete || walk.end == WalkEnd::kRoot);
  return walk.frame_count > 1;
}

bool ReadEhFrame(Bytes bytes) {
  const Result<ImportedRules> imported = ImportEhFrame(bytes, Address(0x2000), kCode);
  if (imported.ok()) RequireUsable(imported->rules, kCode);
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
  static const std::vector<Target> kTargets = {
      {"rules", BuildRules, kTable},
      {"walker", WalkStack, kTable + "\2\x23\0"s + std::string(64, '\4')},
      // A CIE, and an FDE for a function that pushes rbp.
      {"eh_frame", ReadEhFrame,
       Words({20, 0}) + "\1zR\0\1\x78\x10\1\3\x0c\7\x08\x90\1\0\0"s +
           Words({20, 28, 0x1000, 0x20}) + "\0\x41\x0e\x10\x86\2\0\0"s + Words({0})},
      {"infer", Infer, "\0\x55\x48\x89\xe5\x53\x85\xff\x74\x02\xff\xd0\x5b\xc9\xc2\x08\0"s},
      // A jitdump's header and a record that loads code, and then a perf map.
      {"listings", ReadListings,
       Words({0x4a695444, 1, 40, 62, 0,      1, 0,      0, 0, 0, 0, 60,
              0,          0, 1,  1,  0x1000, 0, 0x1000, 0, 2, 0, 0, 0}) +
           "f\0\x90\xc3\n1000 20 f g\r\n0x2A00 0x1 h\n"s},
      {"parser", CompileScript,
       "let n = 1_0; // a\nfn f(a, b) { if a < 2 { return f(b, -a); } else { while !b { b = b % 3; "
       "} } }\nprint(f(n, 2));"},
  };
  return kTargets;
}

}  // namespace vmp::fuzz
