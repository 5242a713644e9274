// Keeps so many WebAssembly modules alive, each with one function that has been called.
const kept = [];
for (let i = 0; i < Number(process.argv[2]); ++i) {
  const constant = [0x41, (i & 127) | 128, ((i >> 7) & 127) | 128, (i >> 14) & 63];
  const bytes = [
    ...[0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
    ...[1, 5, 1, 0x60, 0, 1, 0x7f], // A type, () -> i32
    ...[3, 2, 1, 0], // A function of that type
    ...[7, 5, 1, 1, 0x66, 0, 0], // Its export, as f
    ...[10, 8, 1, 6, 0, ...constant, 0x0b], // Its body
  ];
  const {f} = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(bytes))).exports;
  kept.push(f, f());
}
