// `vmp report` and `vmp diff`.
#pragma once

#include <CLI/CLI.hpp>

#include "vm_profiler/view.h"

namespace vmp::cli {

struct ReportOptions {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  View view;
  std::optional<Profile::Metric> metric;  // Otherwise it is the file's own.
  size_t rows = 20;
  // Only for `vmp report`:
  std::string function;
  bool shows_instructions = false;
  // Only for `vmp diff`:
  bool normalizes = false;
};

// Parsing writes to `options`, so that must outlive it.
CLI::App& AddReportCommand(CLI::App& app, ReportOptions& options);
CLI::App& AddDiffCommand(CLI::App& app, ReportOptions& options);

// Each prints to standard output, and saves any outputs.
Status Report(const ReportOptions& options);
Status Diff(const ReportOptions& options);

}  // namespace vmp::cli
