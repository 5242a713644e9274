// Inference beside a plain full decode of the same bytes. `per_byte` shows that it is linear.
#include <Zydis/Zydis.h>
#include <benchmark/benchmark.h>

#include <array>

#include "codemap/infer/infer.h"
#include "tests/support/compiled_functions.h"

namespace {

using Bytes = std::span<const uint8_t>;

void Decode(Bytes code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  while (!code.empty()) {
    const bool decoded = ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &instruction, operands.data()));
    code = code.subspan(decoded ? instruction.length : 1);
  }
}

void Infer(Bytes code) {
  benchmark::DoNotOptimize(vmp::InferRules(code, vmp::Address::Of(code.data())).value());
}

void CountBytes(benchmark::State& state, size_t bytes) {
  using benchmark::Counter;
  state.counters["per_byte"] =
      Counter(static_cast<double>(bytes), Counter::kIsIterationInvariantRate | Counter::kInvert);
}

void EachFunction(benchmark::State& state, void (*work)(Bytes), const char* library) {
  const std::vector functions = vmp::test::FunctionsOf(library);
  size_t bytes = 0;
  for (const auto& function : functions) bytes += function.code.size();
  for ([[maybe_unused]] auto turn : state) {
    for (const auto& function : functions) work(function.code);
  }
  CountBytes(state, bytes);
}
BENCHMARK_CAPTURE(EachFunction, decode_libc, Decode, "/libc.so");
BENCHMARK_CAPTURE(EachFunction, infer_libc, Infer, "/libc.so");
BENCHMARK_CAPTURE(EachFunction, decode_libstdcxx, Decode, "/libstdc++.so");
BENCHMARK_CAPTURE(EachFunction, infer_libstdcxx, Infer, "/libstdc++.so");

// A chain of loops, each with a branch and a call.
void OneLargeFunction(benchmark::State& state, void (*work)(Bytes)) {
  constexpr std::array<uint8_t, 24> kLoop = {0x48, 0x8b, 0x07, 0x48, 0x85, 0xc0, 0x74, 0x05,
                                             0x48, 0x89, 0xdf, 0xff, 0xd0, 0x48, 0x83, 0xc3,
                                             0x08, 0x48, 0x39, 0xeb, 0x72, 0xea, 0x31, 0xc0};
  std::vector<uint8_t> code = {0x53};  // push rbx
  while (std::ssize(code) < state.range(0)) code.insert(code.end(), kLoop.begin(), kLoop.end());
  code.push_back(0x5b);  // pop rbx
  code.push_back(0xc3);  // ret
  for ([[maybe_unused]] auto turn : state) work(code);
  CountBytes(state, code.size());
}
BENCHMARK_CAPTURE(OneLargeFunction, decode, Decode)->RangeMultiplier(32)->Range(1 << 10, 1 << 20);
BENCHMARK_CAPTURE(OneLargeFunction, infer, Infer)->RangeMultiplier(32)->Range(1 << 10, 1 << 20);

}  // namespace

BENCHMARK_MAIN();
