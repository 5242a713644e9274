// An agent is a library that `vmp` preloads into each process of a program. The wrappers in this
// folder tell it what the program does. record/ and verify/ each define these functions.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace vmp::cli::agent {

// Connects to `vmp`, if the environment names one, and returns whether it has. A forked child
// connects again by itself.
bool Start();
// Has a runtime list its code. Call it before main, which it may start the program anew to do.
void SwitchListingOn(std::span<const char* const> arguments);
// Has `vmp` print a problem at the end.
void ReportProblem(std::string_view problem);

// Call ExpectThread before creating a thread. If it returns true, call AdoptThisThread on the new
// thread, or ForgetExpectedThread if that could not be created.
bool ExpectThread();
void AdoptThisThread(size_t stack_size);
void ForgetExpectedThread();

// The first two hand over what is left before the program ends, and wait up to two seconds for
// that. All three are async-signal-safe, and do nothing in the child of a vfork.
void Finish();
void PrepareForExec();
void RecoverFromFailedExec();

// For the unwind data that a JIT gives to libgcc, and takes back by `key`. That is the data's own
// address, unless it was one of a table.
void OnFramesRegistered(const void* eh_frame, const void* key);
void OnFramesDeregistered(const void* key);

}  // namespace vmp::cli::agent
