// A library for tests to load. PLUGIN_FUNCTION names the function that does its work, so that two
// builds can differ in nothing else.
#include <alloca.h>
#include <strings.h>

#include <array>
#include <cstdint>

#ifndef PLUGIN_FUNCTION
#define PLUGIN_FUNCTION PluginWorkA
#endif

namespace {

// The tests know the lines of this function and of its call.
#line 100
[[gnu::always_inline]] inline void Pause() {  // Long enough to be sampled.
  asm volatile(".rept 200\n nop\n .endr");
}

}  // namespace

extern "C" {

// A realigned frame of variable size, which makes GCC describe it with expressions.
[[gnu::noinline]] int64_t PLUGIN_FUNCTION(int64_t rounds) {
  alignas(128) std::array<volatile int64_t, 4> aligned{};
  auto* text = static_cast<char*>(alloca(static_cast<size_t>(2 + rounds % 64)));
  text[0] = 'a';
  text[1] = '\0';
  for (int64_t i = 0; i < rounds; ++i) {
    asm volatile("" : "+r"(text) : "r"(aligned.data()) : "memory");
#line 200
    Pause();
    aligned[0] = aligned[0] + (strcasecmp(text, "b") < 0 ? 1 : 0);  // Through the PLT.
  }
  return aligned[0];
}

[[gnu::visibility("default")]] int64_t PluginMain(int64_t rounds) {
  return PLUGIN_FUNCTION(rounds) + 1;
}
}
