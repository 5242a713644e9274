#include "tests/jit_test_vm/scripts.h"

#include <filesystem>
#include <random>
#include <sstream>

#include "jit_test_vm/runtime/vm.h"
#include "tests/support/command.h"

namespace jit_test_vm::test {
namespace {

// Each statement has a line of its own. Calls use up fuel, and return at once when it is gone.
class ProgramWriter {
 public:
  explicit ProgramWriter(unsigned seed) : random_(seed) {}

  std::string Write() && {
    for (int& count : parameter_counts_) count = Below(2) == 0 ? Below(4) : Below(17);
    out_ << "let fuel = 0;\nlet small = leaf0;\nlet any = f0;\nlet numbers = array(3);\n"
            "fn leaf0(p0) {\nreturn p0 + 1;\n}\n"
            "fn leaf1(p0, p1) {\nif p0 < p1 {\nreturn leaf0(p1) % 7;\n}\nreturn p0 / 2;\n}\n"
            "fn leaf2(p0) {\nreturn leaf1(p0, 3) - f0(p0);\n}\n"
            "fn producer(p0) {\nwhile p0 < 2 {\nyield(f1(p0));\np0 = p0 + 1;\n}\nreturn f2();\n}\n";
    for (size_t i = 0; i < parameter_counts_.size(); ++i) WriteFunction(i);
    variables_ = {"round"};
    out_ << "let round = 0;\nwhile round < 6 {\nfuel = 8;\nprint(" << Call() << ");\n"
         << "if round == 3 {\nsmall = leaf" << 1 + Below(2) << ";\n}\nround = round + 1;\n}\n";
    return out_.str();
  }

 private:
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }

  void WriteFunction(size_t number) {
    const int count = parameter_counts_[number];
    variables_ = {"v"};
    for (int i = 0; i < count; ++i)
      variables_.push_back(std::string("p").append(std::to_string(i)));
    out_ << "fn f" << number << '(' << NameList("p", count) << ") {\nlet v = " << number
         << ";\nfuel = fuel - 1;\nif fuel < 0 {\nreturn " << Variable() << ";\n}\n";
    for (int i = Below(4); i >= 0; --i) WriteStatement(0);
    out_ << "return " << (Below(3) == 0 ? Arithmetic() : Call()) << ";\n}\n";
  }

  void WriteStatement(int depth) {
    const int choice = Below(depth < 2 ? 40 : 28);
    if (choice < 6) {
      out_ << Variable() << " = " << Arithmetic() << ";\n";
    } else if (choice < 18) {
      out_ << "v = (v + " << Call() << ") % 1000;\n";
    } else if (choice < 21) {
      out_ << "if " << Condition() << " {\nreturn " << Call() << ";\n}\n";
    } else if (choice < 23) {
      out_ << "any = f" << Below(parameter_counts_.size()) << ";\n";
    } else if (choice < 28) {
      WriteRareStatement(choice - 23);
    } else if (choice < 32) {
      out_ << "if " << Condition() << " {\n";
      WriteStatement(depth + 1);
      out_ << "} else {\n";
      WriteStatement(depth + 1);
      out_ << "}\n";
    } else {
      const int i = ++name_count_;
      out_ << "let i" << i << " = 0;\nwhile i" << i << " < 3 {\nv = (v + small(v)) % 1000;\n";
      WriteStatement(depth + 1);
      out_ << 'i' << i << " = i" << i << " + 1;\n}\n";
    }
  }

  void WriteRareStatement(int choice) {
    const int c = ++name_count_;
    switch (choice) {
      case 0:
        out_ << "set(numbers, 1, v);\nv = checksum(sort(numbers, any)) % 1000;\n";
        break;
      case 1:
        out_ << "let c" << c << " = coroutine(producer);\nwhile !finished(c" << c
             << ") && v % 5 != 4 {\n"
             << "v = resume(c" << c << ", 0) % 1000;\n}\n";
        break;
      case 2:
        out_ << "if fuel == 3 {\nflush_code();\n}\n";
        break;
      case 3:
        out_ << "small = leaf" << Below(3) << ";\n";
        break;
      default:
        out_ << "if round == 5 {\nv = leaf1(v, " << (Below(2) == 0 ? "any" : "1 / 0") << ");\n}\n";
    }
  }

  std::string Variable() { return variables_[static_cast<size_t>(Below(variables_.size()))]; }
  std::string Operand() { return Below(3) == 0 ? std::to_string(Below(50)) : Variable(); }

  std::string Binary(std::initializer_list<const char*> operators) {
    std::ostringstream text;
    text << '(' << Operand() << operators.begin()[Below(operators.size())] << Operand() << ')';
    return text.str();
  }
  std::string Condition() {
    return Binary({" < ", " <= ", " > ", " >= ", " == ", " != ", " && ", " || !"});
  }
  std::string Arithmetic() {
    return Binary({" + ", " - ", " * ", " / 3 + ", " % 5 - -"}) + " % 1000";
  }

  std::string Call() {
    const auto callee = static_cast<size_t>(Below(parameter_counts_.size()));
    int count = Below(3) == 0 ? Below(17) : parameter_counts_[callee];
    std::ostringstream text;
    switch (Below(8)) {
      case 0:
        text << "any(";
        break;
      case 1:
        text << "apply(f" << callee << ", ";
        break;
      case 2:
        text << (Below(2) == 0 ? "small(" : "leaf2(");
        count = Below(3);
        break;
      default:
        text << 'f' << callee << '(';
    }
    for (int i = 0; i < count; ++i) text << Operand() << ", ";
    text << ')';
    return text.str();
  }

  std::mt19937 random_;
  std::ostringstream out_;
  std::array<int, 5> parameter_counts_{};
  std::vector<std::string> variables_;
  int name_count_ = 0;
};

}  // namespace

std::string Output(std::string_view source, VmOptions options) {
  std::ostringstream out;
  options.output = &out;
  const auto vm = Vm::Load("t.vm", source, options);
  const vmp::Status ran = vm.ok() ? vm.value()->Run() : vm.error();
  return out.str() + (ran.ok() ? "" : ran.error().message);
}

const std::map<std::string, VmOptions>& Configurations() {
  static const std::map<std::string, VmOptions> kAll = {
      {"interpreter", {Tiers::kInterpreter}},
      {"jit", {Tiers::kJit}},
      {"auto", {Tiers::kAuto}},
      {"eager", {Tiers::kAuto, 1, 1, 1}},
      {"optimized", {Tiers::kJit, 0, 0}},
  };
  return kAll;
}

std::map<std::string, std::string> Examples() {
  std::map<std::string, std::string> examples;
  for (const auto& file : std::filesystem::directory_iterator("jit_test_vm/examples")) {
    examples[file.path().filename().string()] = vmp::test::ReadFile(file.path());
  }
  return examples;
}

std::string RandomProgram(unsigned seed) { return ProgramWriter(seed).Write(); }

VmOptions RandomOptions(unsigned seed) {
  return {seed % 4 == 0 ? Tiers::kJit : Tiers::kAuto, seed % 5, seed % 3, 1 + seed % 7};
}

std::string NameList(const std::string& prefix, int count) {
  std::string list;
  for (int i = 0; i < count; ++i)
    list.append(i > 0 ? ", " : "").append(prefix).append(std::to_string(i));
  return list;
}

}  // namespace jit_test_vm::test
