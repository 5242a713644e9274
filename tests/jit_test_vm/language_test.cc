#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <regex>

#include "jit_test_vm/jit/jit.h"
#include "jit_test_vm/runtime/host.h"
#include "tests/jit_test_vm/scripts.h"

namespace jit_test_vm::test {
namespace {

void ExpectInEveryTier(std::string_view source, std::string_view expected) {
  for (const auto& [name, options] : Configurations()) {
    EXPECT_EQ(Output(source, options), expected) << name << ": " << source;
  }
}

// Calls `f` with good arguments until it is optimized, and then with the given ones.
std::string HotThen(const std::string& body, const std::string& arguments) {
  return "fn f(a, b) { " + body + " }\nlet i = 0; while i < 5 { f(6, 3); i = i + 1; } print(f(" +
         arguments + "));";
}

// The demo is the remaining one, and has a test of its own.
TEST(Language, TheExamplesPrintTheSameOnEveryCpu) {
  const std::map<std::string, std::string> outputs = {{"code_churn.vm", "21025600\n"},
                                                      {"coroutines.vm", "2160\n"},
                                                      {"deoptimize.vm", "861302\n17991001054\n"},
                                                      {"fibonacci.vm", "2178309\n"},
                                                      {"leak.vm", "16000000\n"},
                                                      {"tail_calls.vm", "95000001\n"}};
  EXPECT_EQ(Examples().size(), outputs.size() + 1);
  for (const auto& [name, output] : outputs) EXPECT_EQ(Output(Examples().at(name)), output) << name;
}

// Its slots are further away than one AArch64 instruction can reach.
TEST(Language, AFunctionMayHaveNineHundredVariables) {
  std::string body;
  for (int i = 1; i < 900; ++i)
    body += "let v" + std::to_string(i) + " = v" + std::to_string(i - 1) + " + 1;";
  ExpectInEveryTier("fn g(a, b, c) { return a + b - c; } fn f(v0) {" + body +
                        "return g(v899, v600, v1); }"
                        "let i = 0; while i < 5 { f(i); i = i + 1; } print(f(1));",
                    "1499\n");
}

// Optimized code keeps these in callee-saved registers, which only the stack switch saves.
TEST(Language, ArraysSurviveCollectionsWhileTheirCoroutineIsSuspended) {
  ExpectInEveryTier(R"(
    fn box(n) { let a = array(1); set(a, 0, n); return a; }
    fn hold(n) {
      let a = box(n); let b = box(n); let c = box(n); let d = box(n);
      a == a; a == a; a == a; b == b; b == b; b == b; c == c; c == c; c == c; d == d; d == d; d == d;
      yield(0);
      return get(a, 0) + get(b, 0) + get(c, 0) + get(d, 0);
    }
    let sum = 0; let i = 0;
    while i < 6 {
      let held = coroutine(hold);
      resume(held, 1); gc(); box(9); box(9); box(9); box(9);
      sum = sum + resume(held, 0); i = i + 1;
    }
    print(sum);)",
                    "24\n");
}

TEST(Language, ArraysSurviveCollectionsWhereverTheyAreHeld) {
  const std::string box =
      "fn box(n) { array(9); let a = array(1); set(a, 0, n); return a; }\n"
      "fn churn() { gc(); let i = 0; while i < 9 { box(-1); i = i + 1; } return 0; }\n";
  ExpectInEveryTier(box + R"(
    let global = box(box(1));
    fn in_frames(a) { let b = box(3); churn(); return get(a, 0) * 10 + get(b, 0); }
    fn suspended(a) { let b = box(5); yield(0); churn(); return get(a, 0) * 10 + get(b, 0); }
    fn resumer(c) { let a = box(6); churn(); return resume(c, 0) * 10 + get(a, 0); }
    let c = coroutine(suspended);
    resume(c, box(4));
    print(in_frames(box(2)), resumer(c), get(get(global, 0), 0));)",
                    "23 456 1\n");
  ExpectInEveryTier(box + R"(
    let all = array(3);
    set(all, 0, box(3)); set(all, 1, box(1)); set(all, 2, box(2));
    fn compare(a, b) { set(all, 0, 0); set(all, 2, 0); churn(); return get(a, 0) - get(b, 0); }
    sort(all, compare);
    print(get(get(all, 0), 0), get(get(all, 1), 0), get(get(all, 2), 0));)",
                    "1 2 3\n");
}

TEST(Language, GarbageDoesNotCountAgainstTheAllowance) {
  EXPECT_EQ(Output("let i = 0; while i < 1500 { array(100_000); i = i + 1; } print(i);"), "1500\n");
}

TEST(Language, Arithmetic) {
  ExpectInEveryTier(
      "print(1 + 2 * 3 - 4, (1 + 2) * 3, 10 - 3 - 2, -7 / 2, -7 % 2, 7 % -2, --1_000);",
      "3 9 5 -3 -1 1 1000\n");
  ExpectInEveryTier("print(1 < 2, 2 < 2, 2 <= 2, 3 > 2, 2 >= 3, 1 == 1, 1 != 1, !5, !0, -1 < 0);",
                    "1 0 1 1 0 1 0 0 1 1\n");
  ExpectInEveryTier("print(0 && print(1), 2 && 3, 4 || print(5), 0 || 6);", "0 3 4 6\n");
  ExpectInEveryTier("print(4611686018427387903, -4611686018427387903 - 1);",
                    "4611686018427387903 -4611686018427387904\n");
}

TEST(Language, VariablesAndControlFlow) {
  ExpectInEveryTier(R"(
    let total = 0;
    fn sign(n) { if n < 0 { return -1; } else if n == 0 { return; } else { return 1; } }
    fn add(n) { let total2 = n; if 1 { let n = n * 100; total2 = total2 + n; } total = total + total2 + n; }
    let i = -1;
    while i < 3 { add(sign(i)); i = i + 1; }
    fn swap(a, b) { a = b && a; b = a - b; return b; }
    print(total, swap(5, 2));)",
                    "102 3\n");
}

TEST(Language, FunctionsAreValuesAndTakeAnyNumberOfArguments) {
  ExpectInEveryTier(R"(
    fn three(a, b, c) { return a * 100 + b * 10 + c; }
    fn pick() { return three; }
    let show = print;
    show(three(1), three(1, 2, 3, 4), pick()(4, 5), apply(three, 7, 8, 9), pick() == three, three);)",
                    "100 123 450 789 1 <fn three>\n");
}

TEST(Language, SortCallsBackIntoTheScript) {
  ExpectInEveryTier(R"(
    fn descending(a, b) { return b - a; }
    let a = array(3);
    set(a, 0, 2); set(a, 1, 4000000000000); set(a, 2, -1);
    sort(a, descending);
    print(get(a, 0), get(a, 1), get(a, 2), length(a), length(sort(array(0), descending)));
    set(a, 0, 1);
    print(checksum(a));)",
                    "4000000000000 2 -1 3 0\n1022\n");
}

TEST(Language, CoroutinesPassValuesBothWays) {
  ExpectInEveryTier(R"(
    fn double(n) { while n { n = yield(2 * n); } return 7; }
    let c = coroutine(double);
    print(resume(c, 1), resume(c, 5), finished(c), resume(c, 0), finished(c));
    resume(c, 0);)",
                    "2 10 0 7 1\nt.vm:5:5: resume was given a coroutine that has finished");
}

TEST(Language, FaultsAreErrorsAtTheOperator) {
  const std::string smallest = "-4611686018427387903 - 1";
  ExpectInEveryTier(HotThen("return a / b;", "1, 0"), "t.vm:1:23: division by zero");
  ExpectInEveryTier(HotThen("return a % b;", "1, 0"), "t.vm:1:23: division by zero");
  ExpectInEveryTier(HotThen("return a / b;", smallest + ", -1"), "t.vm:1:23: integer overflow");
  ExpectInEveryTier(HotThen("return a % b;", smallest + ", -1"), "0\n");
  ExpectInEveryTier(HotThen("return a - b;", smallest + ", 1"), "t.vm:1:23: integer overflow");
  ExpectInEveryTier(HotThen("return a * b;", "3000000000, 3000000000"),
                    "t.vm:1:23: integer overflow");
  ExpectInEveryTier(HotThen("return a < b;", "f, 1"), "t.vm:1:23: this operator needs integers");
  ExpectInEveryTier(HotThen("return a || b(1);", "0, 2"),
                    "t.vm:1:26: this value is not a function");
}

TEST(Language, HostFunctionsCheckTheirArguments) {
  ExpectInEveryTier("get(array(2), 2);", "t.vm:1:1: get was given index 2 in an array of 2");
  ExpectInEveryTier("fn f() { return length(); } f();",
                    "t.vm:1:17: length takes 1 argument, not 0");
  ExpectInEveryTier("array(4000000000000000000);", "t.vm:1:1: array ran out of memory");
  ExpectInEveryTier("yield(1);", "t.vm:1:1: yield was called outside a coroutine");
  ExpectInEveryTier("fn f() { print(); return f; } sort(array(2), f);",
                    "\nt.vm:1:31: sort needs a comparison that returns an integer");
}

TEST(Language, AnErrorPassesThroughNativeFramesAndCoroutines) {
  ExpectInEveryTier(
      "fn f() { return 1 / 0; }\nfn g() { sort(array(9), f); print(1); }\nresume(coroutine(g), 0); "
      "print(2);",
      "t.vm:1:19: division by zero");
}

TEST(Language, EndlessRecursionIsAnError) {
  ExpectInEveryTier("fn f(n) { return 1 + f(n + 1); } f(0);", "t.vm:1:22: stack overflow");
  ExpectInEveryTier("fn f() { return 1 + f(1, 2); } resume(coroutine(f), 0);",
                    "t.vm:1:21: stack overflow");
  ExpectInEveryTier("let a = array(2); fn f() { return sort(a, f); } f();",
                    "t.vm:1:35: stack overflow");
  ExpectInEveryTier("fn f() { resume(coroutine(f), 0); } f();",
                    "t.vm:1:10: resume is nested too deeply");
}

TEST(Language, ABadScriptGetsItsPlaceAndTheCause) {
  EXPECT_EQ(Output("let x = 1\nprint(x);"), "t.vm:2:1: expected ';' but found 'print'");
  EXPECT_EQ(Output("fn f() {\n\n"), "t.vm:1:9: expected '}' but found the end of the file");
  EXPECT_EQ(Output("print(y);"), "t.vm:1:7: 'y' is not defined");
  EXPECT_EQ(Output("print = 1;"), "t.vm:1:1: 'print' is a function, not a variable");
  EXPECT_EQ(Output("fn f(a, a) {}"), "t.vm:1:9: 'a' is already defined");
  EXPECT_EQ(Output("fn f() {} fn f() {}"), "t.vm:1:14: 'f' is already defined");
  EXPECT_EQ(Output("if 1 { fn f() {} }"),
            "t.vm:1:8: a function can be defined only at the top level");
  EXPECT_EQ(Output("print(\"a\");"), "t.vm:1:7: unexpected character '\"'");
  EXPECT_EQ(Output("print(4611686018427387904);"),
            "t.vm:1:7: the largest number is 4611686018427387903");
  EXPECT_EQ(Output("fn f(" + NameList("p", 65) + ") {}"),
            "t.vm:1:4: a function takes at most 64 arguments");
  EXPECT_EQ(Output("\xff\xfep"), "t.vm:1:1: the file is UTF-16 or binary; save it as UTF-8 text");
  for (const char* repeated : {"(", "-", "1+", "if 1{", "f()"}) {
    std::string source;
    for (int i = 0; i < 100'000; ++i)
      source += repeated == std::string("f()") && i > 0 ? "()" : repeated;
    EXPECT_THAT(Output(source), testing::EndsWith("this is nested too deeply"));
  }
}

TEST(Language, HowTheFileWasSavedChangesNothing) {
  const std::string source =
      "// A comment.\nfn f(n) {\n print(n); // Another.\n return 1 / n;\n}\nf(0);\n";
  const std::string expected = "0\nt.vm:4:11: division by zero";
  EXPECT_EQ(Output(source), expected);
  EXPECT_EQ(Output(std::regex_replace(source, std::regex("\n"), "\r\n")), expected);
  EXPECT_EQ(Output(std::regex_replace(source, std::regex("\n"), "\r")), expected);
  EXPECT_EQ(Output(std::regex_replace(source, std::regex(" "), "\t")), expected);
  EXPECT_EQ(Output("\xef\xbb\xbf" + source.substr(0, source.size() - 1)), expected);
  EXPECT_EQ(Output("\xef\xbb\xbf?"), "t.vm:1:1: unexpected character '?'");
  EXPECT_EQ(Output(""), "");
}

TEST(Language, RandomProgramsAgreeInEveryTier) {
  int errors = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    const std::string source = RandomProgram(seed);
    const std::string expected = Output(source, {Tiers::kInterpreter});
    ASSERT_GE(std::ranges::count(expected, '\n'), 5) << expected << source;
    ASSERT_EQ(Output(source, RandomOptions(seed)), expected) << "seed " << seed;
    errors += static_cast<int>(!expected.ends_with('\n'));
  }
  EXPECT_GT(errors, 0);
}

Value StackPointer(HostCall&) {
  return Value::Integer(reinterpret_cast<int64_t>(__builtin_frame_address(0)));
}

TEST(TailCalls, TenMillionRunInConstantStack) {
  const char* source = R"(
    let next = one;
    fn one(n) { if n == 0 { return stack_pointer(); } return twelve(n - 1, 1, 2, 3); }
    fn twelve(n, a, b, c, d, e, f, g, h, i, j, k) { return next(n - 1, a, k); }
    fn growth() { one(10_000); return one(10_000) - one(10_000_000); })";
  for (const char* interpreted : {"neither", "one", "twelve"}) {
    const auto vm =
        Vm::Load("t.vm", source, {.host_functions = {{"stack_pointer", 0, StackPointer}}}).value();
    for (const int number : {1, 2}) {
      if (vm->function(number).name == interpreted) vm->function(number).heat = INT64_MIN;
    }
    vm->Run().OrAbort();
    EXPECT_EQ(vm->Run("growth")->integer(), 0) << interpreted << " interpreted";
    for (const int number : {1, 2}) {
      EXPECT_EQ(vm->function(number).code == nullptr, vm->function(number).name == interpreted);
    }
  }
}

}  // namespace
}  // namespace jit_test_vm::test
