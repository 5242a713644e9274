// Steps one frame by each imported rule and by libdw's reading of the same file, from the same
// made-up registers and memory, and compares the results. A rule can reach a walk in three ways:
// imported with its whole library, read for one use, or imported with its function. Each is tried.
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <link.h>

#include <filesystem>
#include <random>

#include "codemap/internal/registry.h"
#include "tests/support/results.h"
#include "vm_profiler/discover/module_table.h"
#include "vm_profiler/target/local_target.h"
#include "vm_profiler/walk/step.h"

namespace vmp::internal {
namespace {

using Outcome = StepResult::Outcome;

// Every register and word points into the middle of the memory, so any chain of loads stays in it.
class MadeUpFrame {
 public:
  MadeUpFrame() {
    std::mt19937 random(1);
    const auto pointer = [&] {
      return Address::Of(&words_[words_.size() / 4 + random() % 100'000]);
    };
    for (Address& word : words_) word = pointer();
    for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
      registers.Set(static_cast<Register>(i), pointer());
    }
  }

  StackMemory<LocalMemory> memory() {
    return {local_, {Address::Of(words_.data()), words_.size() * kWordSize}};
  }

  // What libdw's operations compute, and whether that is a value rather than its address.
  std::pair<Address, bool> Evaluate(std::span<const Dwarf_Op> operations, Address cfa) const {
    std::vector<uint64_t> stack;
    bool is_value = false;
    for (const Dwarf_Op& operation : operations) {
      const uint8_t op = operation.atom;
      if (op == DW_OP_stack_value) {
        is_value = true;
      } else if (op == DW_OP_regx) {
        return {Address(ValueOf(operation.number)), true};
      } else if (op == DW_OP_call_frame_cfa) {
        stack.push_back(cfa.value());
      } else if (op == DW_OP_bregx) {
        stack.push_back(ValueOf(operation.number) + operation.number2);
      } else if (op >= DW_OP_breg0 && op <= DW_OP_breg31) {
        stack.push_back(ValueOf(op - DW_OP_breg0) + operation.number);
      } else if (op >= DW_OP_lit0 && op <= DW_OP_lit31) {
        stack.push_back(op - DW_OP_lit0);
      } else if (op == DW_OP_plus_uconst) {
        stack.back() += operation.number;
      } else if (op == DW_OP_deref) {
        stack.back() = *Address(stack.back()).As<uint64_t>();
      } else {
        const uint64_t right = stack.back();
        stack.pop_back();
        stack.back() = Binary(op, stack.back(), right);
      }
    }
    return {Address(stack.back()), is_value};
  }

  Registers registers;

 private:
  uint64_t ValueOf(uint64_t number) const {
    if (number == cpu::kDwarfProgramCounter) return registers.pc().value();
    return registers.Get(static_cast<Register>(number)).value_or(Address()).value();
  }

  static uint64_t Binary(uint8_t op, uint64_t left, uint64_t right) {
    switch (op) {
      case DW_OP_and:
        return left & right;
      case DW_OP_ge:
        return left >= right ? 1 : 0;
      case DW_OP_shl:
        return left << right;
      case DW_OP_plus:
        return left + right;
      default:
        ADD_FAILURE() << "the test does not know operation " << +op;
        return 0;
    }
  }

  LocalMemory local_;
  std::vector<Address> words_ = std::vector<Address>(size_t{1} << 20);
};

class AgainstLibdw : public testing::Test {
 protected:
  void CompareLibrary(const char* name) {
    void* library = dlopen(name, RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    link_map* loaded = nullptr;
    dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
    modules_.Refresh();
    pending_modules_.Refresh();
    for (const RegionId id : CodeMapAccess::Of(map_).List(Layer::kNative)) {
      const auto module = modules_.Find(id);
      if (std::error_code no_file;
          std::filesystem::equivalent(module->loaded().path, loaded->l_name, no_file))
        Compare(module->loaded(), module->file().Copy(0, module->file().size()));
    }
  }

  int rows = 0;
  int pending_rows = 0;
  int rows_by_expression = 0;
  int rows_loading_the_cfa = 0;
  int signal_rows = 0;

 private:
  void Compare(const LoadedImage& module, std::vector<uint8_t> file) {
    elf_version(EV_CURRENT);
    Elf* elf = elf_memory(reinterpret_cast<char*>(file.data()), file.size());
    Dwarf_CFI* cfi = dwarf_getcfi_elf(elf);
    ASSERT_NE(cfi, nullptr);
    const CodeMap::Reader pin(map_);
    const CodeMap::Reader pending_pin(pending_map_);
    // Each byte at which either side begins or ends a row.
    Dwarf_Addr libdw_row_end = 0;
    PackedRule previous;
    for (Address pc = module.code.start; pc < module.code.end() && !HasFailure(); pc = pc + 1) {
      const Match match = CodeMapAccess::Of(map_).Find(pc);
      const Dwarf_Addr address = pc - module.bias;
      const bool same_row = std::exchange(previous, match.rule) == match.rule;
      if (same_row && match.rule.is_common() && address + 1 < libdw_row_end) continue;
      SCOPED_TRACE(module.path + '+' + ToHex(address));
      CompareWithPendingRule(match, pc);
      Dwarf_Frame* theirs = nullptr;
      if (dwarf_cfi_addrframe(cfi, address, &theirs) != 0) {
        EXPECT_TRUE(match.table == nullptr || IsInLinkerStub(elf, address) ||
                    IsInLoadersEntry(module, elf, address))
            << ToHex(address);
        continue;
      }
      dwarf_frame_info(theirs, nullptr, &libdw_row_end, nullptr);
      CompareRow(match, theirs, pc);
      std::free(theirs);
    }
    dwarf_cfi_end(cfi);
    elf_end(elf);
  }

  // It has no unwind data either, so the profiler marks it as a root itself.
  static bool IsInLoadersEntry(const LoadedImage& module, Elf* elf, Dwarf_Addr address) {
    return module.path.find("/ld-linux") != std::string::npos &&
           address - elf64_getehdr(elf)->e_entry < 64;
  }

  static bool IsInLinkerStub(Elf* elf, Dwarf_Addr address) {
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
      const Elf64_Shdr& header = *elf64_getshdr(section);
      if (address - header.sh_addr >= header.sh_size) continue;
      const std::string_view name = elf_strptr(elf, names, header.sh_name);
      return name.starts_with(".plt") || name == ".init" || name == ".fini";
    }
    return false;
  }

  // The outcome of a step, and then the caller's pc and registers.
  std::vector<std::optional<Address>> StepBy(const LooseRule& rule, Address pc) {
    Registers registers = frame_.registers;
    registers.set_pc(pc);
    const StepResult step = StepUnpacked(rule.rule, rule.expressions, frame_.memory(), registers);
    std::vector<std::optional<Address>> result = {Address(Raw(step.outcome)),
                                                  Address(Raw(step.provenance))};
    if (step.outcome == Outcome::kFailed || step.outcome == Outcome::kOutermost) return result;
    result.emplace_back(registers.pc());
    for (size_t i = 0; i < cpu::kRegisterCount; ++i)
      result.push_back(registers.Get(static_cast<Register>(i)));
    return result;
  }

  void CompareWithPendingRule(const Match& eager, Address pc) {
    Registry& registry = CodeMapAccess::Of(pending_map_);
    const Match owner = registry.Find(pc);
    if (owner.region->pending == nullptr) return;  // The signal trampoline overrides its library.
    LooseRule read;
    const bool was_read = owner.region->pending->source().ReadRule(owner.offset, read);
    const Match imported = registry.FindAndImport(pc, {registry.current_epoch()});
    ASSERT_EQ(was_read, eager.table != nullptr);
    ASSERT_EQ(imported.table != nullptr, eager.table != nullptr);
    if (!was_read) return;
    const auto expected = StepBy({eager.table->Unpack(eager.rule), {eager.table}}, pc);
    EXPECT_EQ(StepBy(read, pc), expected);
    EXPECT_EQ(StepBy({imported.table->Unpack(imported.rule), {imported.table}}, pc), expected);
    ++pending_rows;
  }

  void CompareRow(const Match& match, Dwarf_Frame* theirs, Address pc) {
    ASSERT_NE(match.table, nullptr);
    frame_.registers.set_pc(pc);
    Registers ours = frame_.registers;
    const Outcome outcome = Step(match.table->Bind(match.rule), frame_.memory(), ours).outcome;
    const UnwindRule rule = match.table->Unpack(match.rule);
    ++rows;
    rows_by_expression += static_cast<int>(rule.cfa.kind == Cfa::Kind::kExpression);
    rows_loading_the_cfa += static_cast<int>(rule.cfa.kind == Cfa::Kind::kLoaded);

    bool is_signal = false;
    const int return_column = dwarf_frame_info(theirs, nullptr, nullptr, &is_signal);
    signal_rows += static_cast<int>(is_signal);
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    ASSERT_EQ(dwarf_frame_cfa(theirs, &operations, &count), 0);
    const Address cfa = frame_.Evaluate({operations, count}, {}).first;

    const std::optional<Address> return_address = TheirValue(theirs, return_column, cfa);
    if (!return_address) {
      EXPECT_EQ(outcome, Outcome::kOutermost);
      return;
    }
    ASSERT_EQ(outcome, is_signal ? Outcome::kInterruptedCaller : Outcome::kCaller);
    EXPECT_EQ(ours.pc(), return_address);
    for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
      const auto reg = static_cast<Register>(i);
      if (const std::optional<Address> value = TheirValue(theirs, Raw(reg), cfa)) {
        EXPECT_EQ(ours.Get(reg), value) << cpu::kRegisterNames[i] << " by " << ToString(rule);
      } else {
        EXPECT_THAT(rule[reg], testing::AnyOf(Location::Unchanged(), Location::Undefined()));
      }
    }
  }

  // None for a register that is unchanged or undefined.
  std::optional<Address> TheirValue(Dwarf_Frame* theirs, int column, Address cfa) const {
    std::array<Dwarf_Op, 3> storage{};
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    EXPECT_EQ(dwarf_frame_register(theirs, column, storage.data(), &operations, &count), 0);
    if (count == 0) return std::nullopt;
    const auto [result, is_value] = frame_.Evaluate({operations, count}, cfa);
    return is_value ? result : *result.As<Address>();
  }

  LocalTarget process_;
  CodeMap map_;
  ModuleTable modules_{process_, map_, ModuleTable::Import::kAllAtOnce};
  CodeMap pending_map_;
  ModuleTable pending_modules_{process_, pending_map_, ModuleTable::Import::kOnDemand};
  MadeUpFrame frame_;
};

TEST_F(AgainstLibdw, Libc) {
  CompareLibrary("libc.so.6");
  EXPECT_GT(rows, 20'000);
  EXPECT_GT(pending_rows, 20'000);
  EXPECT_GT(rows_by_expression, 0);
  EXPECT_GT(signal_rows, 0);
}

TEST_F(AgainstLibdw, LibStdCxx) {
  CompareLibrary("libstdc++.so.6");
  EXPECT_GT(rows, 20'000);
}

TEST_F(AgainstLibdw, TheDynamicLoader) {
  CompareLibrary("ld-linux-x86-64.so.2");
  EXPECT_GT(rows, 1000);
}

TEST_F(AgainstLibdw, GccsRealignedStacks) {
  CompareLibrary("tests/support/plugin_gcc_bfd.so");
  EXPECT_GT(rows_loading_the_cfa, 0);
}

TEST_F(AgainstLibdw, ClangsOutput) {
  CompareLibrary("tests/support/plugin_clang_lld.so");
  EXPECT_GT(rows, 10);
}

}  // namespace
}  // namespace vmp::internal
