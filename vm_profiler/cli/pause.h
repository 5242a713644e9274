#pragma once

namespace vmp::cli {

// Implements `vmp start` and `vmp stop`, and returns the exit status. `process` is a `vmp`, or a
// process that one records. It waits up to five seconds for the recording to pause or resume.
int SetPaused(int process, bool paused);

}  // namespace vmp::cli
