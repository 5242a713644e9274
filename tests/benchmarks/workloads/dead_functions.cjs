// Compiles so many functions, and keeps none. It prints its size in MiB after each fifth of them.
const count = Number(process.argv[2]);
for (let i = 1; i <= count; ++i) {
  new Function(`return ${i}`)();
  if (i % 20_000 === 0) globalThis.gc();
  if (i % (count / 5) === 0) console.log(process.memoryUsage().rss >> 20);
}
