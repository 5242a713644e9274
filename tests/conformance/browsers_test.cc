// Browsers have many processes, zygotes and seccomp filters, and kill whatever surprises them.
#include <gmock/gmock.h>

#include <fstream>

#include "tests/support/installed_tree.h"

namespace vmp::test {
namespace {

class Browsers : public InstalledTree, public testing::WithParamInterface<const char*> {
 protected:
  // The browser gets a network of its own, with nothing on it.
  CommandResult Record(const std::string& browser) const {
    std::ofstream(directory / "page.html")
        << "<p id=a></p><script>a.textContent = 'sum' + (1 + 1); dump('sum2\\n')</script>";
    const CommandResult result =
        Run(std::string("HOME=$PWD unshare -rn timeout 120 $tree/tests/cli/restricted ") +
            GetParam() + " -- vmp record --merge -o p.folded -- " + browser);
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_THAT(result.out, testing::HasSubstr("sum2"));
    std::cout << result.err.substr(std::min(result.err.find("Complete stacks"), result.err.size()));
    return result;
  }
};

INSTANTIATE_TEST_SUITE_P(, Browsers, testing::Values("", "no_perf"));

TEST_P(Browsers, ChromiumShowsAPage) {
  Record(
      "chromium --headless --no-sandbox --disable-gpu --user-data-dir=user --dump-dom "
      "file://$PWD/page.html");
  EXPECT_GT(Count("chromium"), 100);
}

TEST_P(Browsers, FirefoxShowsAPageInItsSandbox) {
  Run(R"(mkdir user; echo 'user_pref("browser.dom.window.dump.enabled", true);' >user/user.js)");
  Record(
      "firefox-esr --headless --no-remote --profile user --screenshot $PWD/s.png "
      "file://$PWD/page.html");
  EXPECT_GT(Count("libxul"), 100);
}

TEST_P(Browsers, FirefoxsWebAssemblyTailCallsLeaveWholeStacks) {
  const CommandResult result = Run(std::string(R"sh(set -e; mkdir user
    wat2wasm --enable-tail-call $tree/tests/runtimes/programs/tail_calls.wat -o m.wasm
    echo "<script>const bytes = Uint8Array.from(atob('$(base64 -w0 m.wasm)'), c => c.charCodeAt(0));
      const {narrow} = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
      for (const end = Date.now() + 8000; Date.now() < end;) narrow(1e7);</script>" >page.html
    HOME=$PWD unshare -rn timeout 120 $tree/tests/cli/restricted )sh") +
                                   GetParam() + R"sh( -- vmp record -o p.folded -- \
      firefox-esr --headless --no-remote --profile user --screenshot $PWD/s.png file://$PWD/page.html >&2
    # The samples whose leaf is not native, in the process that has the most of them.
    for file in p*.folded; do
      grep -E '(\(generated code[^;]*|\[unknown\])(;\[kernel\])? [0-9]+$' $file |
        awk '{ all += $NF } !/\[(unknown|guessed|gap|bad |stack copy)/ { whole += $NF }
             END { print all + 0, "whole at", whole + 0, "of", all + 0 }'
    done | sort -n | tail -1)sh");
  std::cout << result.out;
  EXPECT_GE(ShareAfter("whole at", result.out, 1000), 0.995) << result.err;
}

}  // namespace
}  // namespace vmp::test
