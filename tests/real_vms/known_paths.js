// Usage: node known_paths.js SECONDS PATHS.json
// A program that records its own script stack. Each turn descends a random path of functions, and
// then works at the bottom of it. check_paths.js compares a profile with the record.
//
// New functions keep replacing old ones, and some calls deoptimize their callers, so that paths mix
// every tier with inlining and on-stack replacement.
'use strict';
const {writeFileSync} = require('node:fs');
const {runInThisContext} = require('node:vm');

const [seconds, output] = [Number(process.argv[2]), process.argv[3]];
let seed = 1;
const random = (limit) => (seed = (seed * 48271) % 2147483647) % limit;

// check_paths.js has the calls that these functions make, and their lines.
const makeSource = (id) => `(() => {
function leaf${id}(x) {
  return (x * 31 + 7) % 1009;
}
function middle${id}(x, neverPassed, norThis) {
  const y = leaf${id}(x);
  return leaf${id}(y) + 1;
}
function callback${id}(sum, x) {
  return sum + leaf${id}(x);
}
function* generator${id}(x) {
  yield leaf${id}(x);
}
function thrower${id}(x) {
  throw leaf${id}(x);
}
function maker${id}(x) {
  this.x = leaf${id}(x);
}
function bottom${id}(turn) {
  let x = 0;
  turn.start = turn.now();
  for (let i = 0; i < turn.rounds; ++i) {
    x = middle${id}(x + i);
    if (i % 16 === 0) x = turn.numbers.reduce(callback${id}, x);
    if (i % 64 === 0) x += generator${id}(x).next().value;
    if (i % 64 === 1) x += new maker${id}(...turn.numbers).x;
    if (i % 1024 === 0) try { thrower${id}(x); } catch (thrown) { x += thrown; }
  }
  turn.end = turn.now();
  return x;
}
function inner${id}(turn, depth) {
  if (depth === turn.path.length) return bottom${id}(turn);
  return turn.path[depth].outer(turn, depth + 1) + 1;
}
function outer${id}(turn, depth) {
  return inner${id}(turn, depth) + turn.addend;
}
return {id: ${id}, outer: outer${id}};
})()`;

let made = 0;
const make = () => runInThisContext(makeSource(++made), {filename: `/known/${made}.js`});
const groups = Array.from({length: 6}, make);
const now = () => performance.now();
const turns = [];

function run(rounds) {
  const path = Array.from({length: 1 + random(6)}, () => groups[random(groups.length)]);
  // A fraction is a surprise to code that was compiled for integers.
  const addend = random(500) === 0 ? 0.5 : 1;
  const numbers = random(500) === 0 ? [1.5, 2, 3] : [1, 2, 3];
  const turn = {path, rounds, addend, numbers, now, start: 0.5, end: 0.5};
  path[0].outer(turn, 1);
  return turn;
}

const cpuSeconds = ({user, system} = process.cpuUsage()) => (user + system) / 1e6;
const end = cpuSeconds() + seconds;
while (cpuSeconds() < end) {
  if (random(20) === 0) groups[random(groups.length)] = make();
  // Short turns make the functions of a path hot, and not only those at its bottom.
  for (let i = random(50); i > 0; --i) run(0);
  const turn = run(20_000);
  turns.push({ids: turn.path.map(({id}) => id), start: turn.start, end: turn.end});
}
writeFileSync(output, JSON.stringify({origin: performance.timeOrigin, turns}));
