// For any JavaScript shell. MODE and SECONDS are defined by a line that the test puts before this.
/* global MODE, SECONDS */
function fib(n) {
  return n < 2 ? n : fib(n - 1) + fib(n - 2);
}
function descend(depth, work) {
  return depth === 0 ? work(27) : descend(depth - 1, work) + 1;
}
function compare(a, b) {
  return fib(16) * (a - b);
}
function sorting(n) {
  return Array.from({ length: n }, (_, i) => (i * 7) % n).sort(compare)[0];
}
function thrower(depth) {
  if (depth === 0) throw new Error(String(fib(22)));
  return thrower(depth - 1) + 1;
}
function catching(n) {
  try {
    return thrower(4);
  } catch {
    return n;
  }
}
function outer() {
  let sum = 0;
  for (const end = Date.now() + SECONDS * 1000; Date.now() < end; ) {
    // An interpreted frame has no name, so this has the function compiled early.
    for (let i = 0; i < 200; ++i) sum += i & 1;
    sum += descend(5, fib);
    if (MODE === "mixed") sum += descend(5, sorting) + descend(5, catching);
  }
  return sum;
}
outer();
