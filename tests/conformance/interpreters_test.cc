// Frame chains on each version of each interpreter, on real programs, and beside other profilers.
#include <gmock/gmock.h>

#include <map>
#include <regex>
#include <span>
#include <sstream>

#include "tests/real_vms/true_paths.h"
#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

using Shares = std::map<std::string, double>;

class Interpreters : public InstalledTree {
 protected:
  void ExpectTruePaths(const std::string& command) const {
    const CommandResult result = Run("vmp record --hz 2000 -o p.folded " + command);
    const PathScore score = ScorePaths(directory / "p.folded", result.out);
    std::cout << command << ": " << score;
    EXPECT_GT(score.all(), 5000) << result.err;
    EXPECT_GE(score.ShareOf(score.right), 0.995) << command;
    EXPECT_LT(score.ShareOf(score.wrong), 0.001) << command;
  }

  // Each script function's share of the samples in which it is the newest. `frame` matches such a
  // frame of a folded stack, and has the function's name as its group.
  Shares SelfShares(const std::string& file, const std::regex& frame) const {
    Shares shares;
    double total = 0;
    std::istringstream folded(ReadFile(directory / file));
    for (std::string line; std::getline(folded, line);) {
      const double count = std::stod(line.substr(line.rfind(' ')));
      std::istringstream frames(line.substr(0, line.rfind(' ')));
      std::string newest;
      for (std::string name; std::getline(frames, name, ';');) {
        if (std::smatch match; std::regex_match(name, match, frame)) newest = match[1];
      }
      if (newest.empty()) continue;
      shares[newest] += count;
      total += count;
    }
    for (auto& [name, share] : shares) share /= total;
    return shares;
  }

  // Two samplings may swap functions that are about as hot. So each of either side's ten must have
  // about the same share on the other.
  static void ExpectSameTenHottest(Shares ours, Shares theirs) {
    for (const Shares* side : {&ours, &theirs}) {
      std::vector<std::pair<std::string, double>> hottest(side->begin(), side->end());
      ASSERT_GE(hottest.size(), 10);
      std::ranges::sort(hottest, std::greater(), [](const auto& entry) { return entry.second; });
      for (const auto& [name, share] : std::span(hottest).first(10)) {
        if (side == &theirs)
          std::cout << name << ": " << 100 * ours[name] << "% against " << 100 * share << "%\n";
        EXPECT_NEAR(ours[name], theirs[name], 0.01 + share / 4) << name;
      }
    }
  }

  // Leaves the profile in p.cpuprofile.
  void ExpectCompleteStacks(const std::string& command) const {
    const double share =
        ShareAfter("Complete stacks:", Run("vmp record -o p.cpuprofile -- " + command).err, 2000);
    std::cout << command << ": " << 100 * share << "% complete\n";
    EXPECT_GE(share, 0.995) << command;
  }
};

const std::array<std::string, 4> kPythons = {"python3.11", "conda-python3.12", "conda-python3.13",
                                             "conda-python3.14"};

TEST_F(Interpreters, PythonHasItsTrueStacks) {
  for (const std::string& python : kPythons) {
    for (const char* engine : {"--engine auto -- ", "--engine outside -- "})
      ExpectTruePaths(engine + python + " $tree/tests/real_vms/paths.py 6");
  }
}

TEST_F(Interpreters, LuaHasItsTrueStacks) {
  for (const std::string compiler : {"-joff", "-jon"})
    ExpectTruePaths("-- luajit " + compiler + " $tree/tests/real_vms/paths.lua 6");
}

// The standard library's own parser of HTML, on its own documentation tool's pages.
constexpr const char* kPythonProgram = R"( -c '
import argparse, html.parser, pydoc, time
while time.process_time() < 10:
  html.parser.HTMLParser().feed(pydoc.html.document(argparse))')";

TEST_F(Interpreters, APythonProgramHasCompleteStacksAndPySpysHottestFunctions) {
  for (const std::string& python : kPythons) ExpectCompleteStacks(python + kPythonProgram);
  const std::string program = kPythons[2] + kPythonProgram;
  Run("vmp record -o p.folded -- " + program);
  Run("py-spy record --rate 500 --format raw --nolineno -o peer.folded -- " + program);
  // py-spy leaves out the class of a method.
  ExpectSameTenHottest(SelfShares("p.folded", std::regex(R"((?:.*\.)?(.*) \[interpreted\])")),
                       SelfShares("peer.folded", std::regex(R"((.*) \(.*\))")));
}

// With the compiler on, -jp changes the traces, and sees the functions that they have inlined.
TEST_F(Interpreters, ALuaProgramHasCompleteStacksAndTheHottestFunctionsOfItsOwnProfiler) {
  const std::string program = " $tree/tests/conformance/lua_libraries.lua 10";
  ExpectCompleteStacks("luajit" + program);
  ExpectCompleteStacks("luajit -joff" + program);
  Run("luajit -joff -jp=Gfi1,peer.folded" + program);
  // -jp charges a C function's time to its Lua caller, and calls the main chunk FILE:0. Telling the
  // two kinds of function apart takes their files, which a folded profile does not have.
  Run(R"(node >p.folded <<'END'
    const profile = JSON.parse(require('fs').readFileSync('p.cpuprofile'));
    const newest = new Map();
    for (const {id, callFrame, children = []} of profile.nodes) {
      if (callFrame.url.endsWith('.lua'))
        newest.set(id, callFrame.functionName.replace('main chunk', 'lua_libraries.lua:0'));
      for (const child of children) newest.set(child, newest.get(id));
    }
    for (const id of profile.samples) if (newest.get(id)) console.log(newest.get(id), 1);
END)");
  const std::regex any_frame("(.*)");
  ExpectSameTenHottest(SelfShares("p.folded", any_frame), SelfShares("peer.folded", any_frame));
}

TEST_F(Interpreters, DescribingTheChainAddsNoInstructionToACallOrAResume) {
  std::istringstream with(Run("chain_cost_of_vm").out);
  std::istringstream without(Run("chain_cost_of_vm_without_chain_description").out);
  std::array<int, 3> described{};
  std::array<int, 3> plain{};
  for (size_t i = 0; i < plain.size(); ++i) {
    ASSERT_TRUE(with >> described[i] && without >> plain[i]);
    std::cout << described[i] << " instructions a turn, against " << plain[i] << '\n';
    EXPECT_GT(plain[i], 20);
    EXPECT_LE(described[i], plain[i]);
  }
  EXPECT_EQ(described[2], described[1]);  // A deep coroutine costs no more to resume.
}

}  // namespace
}  // namespace vmp::test
