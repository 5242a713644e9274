// Usage: node mixed.js [SECONDS]
// A little of everything that V8 runs: every tier, built-ins that call back, regular expressions,
// exceptions, generators and native code.
'use strict';
const {createHash} = require('node:crypto');

class Point {
  constructor(x, y) {
    this.x = x;
    this.y = y;
  }
  get length() {
    return Math.hypot(this.x, this.y);
  }
}

function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function* points(count) {
  for (let i = 0; i < count; ++i) yield new Point((i * 7919) % 101, i);
}

function byLength(a, b) {
  return a.length - b.length;
}

function countWords(text) {
  const counts = new Map();
  text.replace(/\b[a-z]+(?:ing|ed)?\b/g, (word) => counts.set(word, (counts.get(word) ?? 0) + 1));
  return counts.size;
}

function sum(...numbers) {
  return numbers.reduce((a, b) => a + b, 0);
}

function mayThrow(n) {
  if (n % 50 === 0) throw new RangeError('round');
  return n;
}

// New each time, so that it is interpreted and then compiled to baseline code.
function fresh(turn) {
  return new Function('f', `let t = ${turn};\nfor (let i = 0; i < 400; ++i) t += f(i % 3, t & 1, 2);\nreturn t;`);
}

function work(turn) {
  const sorted = [...points(200)].sort(byLength);
  const text = JSON.stringify(sorted.map((point) => ({name: `walking point ${point.x}`})));
  let total = fibonacci(16) + countWords(text) + fresh(turn)(sum) + JSON.parse(text).length;
  total += sum.apply(null, [1, 2, 3, turn]) + sum.bind(null, 4)(5);
  try {
    total += mayThrow(turn);
  } catch {
    total += createHash('sha1').update(text).digest().length;
  }
  return total;
}

// The clock is the cheaper to read, but a busy machine gives less CPU time than it shows.
const seconds = Number(process.argv[2] ?? 2);
const end = Date.now() + 1000 * seconds;
const cpuSeconds = ({user, system} = process.cpuUsage()) => (user + system) / 1e6;
const hasTimeLeft = () => Date.now() < end || cpuSeconds() < seconds;
for (let turn = 0; hasTimeLeft(); ++turn) work(turn);
console.log('done');
