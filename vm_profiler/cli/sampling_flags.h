// The flags that `vmp record` and jit_test_vm share.
#pragma once

#include <CLI/CLI.hpp>
#include <charconv>

#include "vm_profiler/allocations.h"
#include "vm_profiler/profile.h"

namespace vmp::cli::sampling_flags {

// Parses a size such as "4096", "512k" or "1MiB". Returns zero if the text is not a size, or is too
// large for an allocation interval.
inline uint64_t ParseInterval(std::string_view text) {
  uint64_t number = 0;
  const auto [rest, failure] = std::from_chars(text.begin(), text.end(), number);
  const std::string unit = CLI::detail::to_lower({rest, text.end()});
  int shift = 0;
  for (const std::string prefix : {"", "k", "m", "g"}) {
    if (unit == prefix || unit == prefix + "b" || (shift > 0 && unit == prefix + "ib")) {
      return failure == std::errc() && number <= kLargestAllocationInterval >> shift
                 ? number << shift
                 : 0;
    }
    shift += 10;
  }
  return 0;
}

template <typename T>
CLI::Option* AddChoice(CLI::App& app, const char* flag, T& value,
                       const std::map<std::string, T>& choices, const char* help) {
  return app
      .add_option_function<std::string>(
          flag, [&value, choices](const std::string& name) { value = choices.at(name); }, help)
      ->check(CLI::IsMember(choices));
}

// Adds --clock, --alloc and --metric. Parsing writes to the three variables, so they must outlive
// it.
inline std::array<CLI::Option*, 3> Add(CLI::App& app, Clock& clock, uint64_t& allocation_interval,
                                       Profile::Metric& metric) {
  using enum Profile::Metric;
  CLI::Option* clock_flag = AddChoice(
      app, "--clock", clock, {{"cpu", Clock::kCpu}, {"wall", Clock::kWall}, {"none", Clock::kNone}},
      "What time to profile (cpu). 'wall' can cut a large read or write short. By a signal, it "
      "also "
      "makes calls such as poll and "
      "nanosleep fail with EINTR");
  const auto set_interval = [&allocation_interval](const std::string& text) {
    allocation_interval = ParseInterval(text);
    if (allocation_interval == 0)
      throw CLI::ValidationError(
          "--alloc",
          "'" + text + "' is not a whole number of bytes from 1 to 1024g, such as 4096 or 512k");
  };
  CLI::Option* alloc_flag =
      app.add_option_function<std::string>("--alloc", set_interval,
                                           "Sample allocations, one per this many bytes on "
                                           "average. 512k is cheap; 1 records them all")
          ->type_name("BYTES");
  CLI::Option* metric_flag =
      AddChoice(app, "--metric", metric,
                {{"time", kTime}, {"alloc-bytes", kAllocatedBytes}, {"live-bytes", kLiveBytes}},
                "What the summary and folded output show (time)");

  app.final_callback([&, metric_flag] {
    if (allocation_interval == 0 && clock == Clock::kNone)
      throw CLI::ValidationError("--clock none needs --alloc");
    if (allocation_interval == 0 && metric != kTime)
      throw CLI::ValidationError("a --metric of bytes needs --alloc");
    if (clock != Clock::kNone || metric != kTime) return;
    if (metric_flag->count() > 0) throw CLI::ValidationError("--metric time needs a --clock");
    metric = kAllocatedBytes;
  });
  return {clock_flag, alloc_flag, metric_flag};
}

}  // namespace vmp::cli::sampling_flags
