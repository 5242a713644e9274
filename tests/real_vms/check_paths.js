// Usage: node check_paths.js PROFILE.json PATHS.json
// Compares each sample that was taken at the bottom of a turn of known_paths.js with that turn's
// path. A sample is right if it has the whole path, followed by calls that the bottom really makes.
'use strict';
const {readFileSync} = require('node:fs');

const [{meta, shared, threads}, {origin, turns}] = process.argv.slice(2).map((file) => JSON.parse(readFileSync(file, 'utf8')));
const {stackTable, frameTable, funcTable, stringArray} = shared;

// For each function, the lines at which it calls each other one.
const CALLS = {
  outer: {inner: [39]},
  inner: {bottom: [35], outer: [36]},
  bottom: {middle: [25], callback: [26], generator: [27], maker: [28], thrower: [29]},
  middle: {leaf: [6, 7]},
  callback: {leaf: [10]},
  generator: {leaf: [13]},
  thrower: {leaf: [16]},
  maker: {leaf: [19]},
  leaf: {},
};
// A sample this close to either end of a turn may be outside it.
const MARGIN_MS = 0.03;

function framesOf(stack) {
  const frames = [];
  for (; stack !== null; stack = stackTable.prefix[stack]) {
    const frame = stackTable.frame[stack];
    const name = stringArray[funcTable.name[frameTable.func[frame]]];
    const [, kind, id] = /^([a-z]+)(\d+)$/.exec(name) ?? [];
    const tier = meta.categories[frameTable.category[frame]].subcategories[frameTable.subcategory[frame]].toLowerCase();
    frames.unshift({name, kind, id, line: frameTable.line[frame], tier: frameTable.inlineDepth[frame] > 0 ? 'inlined' : tier});
  }
  return frames;
}

const isOurs = ({kind}) => Object.hasOwn(CALLS, kind);
const isMark = ({name}) => /^\[(?!(kernel|vdso|unknown)\])[a-z ]+\]$/.test(name);
const isInterpreter = ({name}) => name.endsWith('InterpreterEntryTrampoline');
const isBeforeEntry = ({name}) => name.endsWith('(before entry)');

function hasPath(frames, ids) {
  const expected = [...ids.flatMap((id) => [`outer${id}`, `inner${id}`]), `bottom${ids.at(-1)}`];
  const ours = frames.filter(isOurs);
  return frames.some(({name}) => name === 'run') && expected.every((name, i) => ours[i]?.name === name) &&
    ours.slice(expected.length).every(({kind, id}, i) => Number(id) === ids.at(-1) && kind in CALLS[ours[expected.length + i - 1].kind]);
}

// A stack that has lost its newest function would pass as one that has yet to call it. But if that
// function is interpreted, the interpreter's own frame gives it away.
const endsInBareInterpreter = (frames) => frames.findLastIndex(isInterpreter) > frames.findLastIndex(({tier}) => tier === 'interpreted');

const {samples} = threads.find(({pid, tid}) => String(pid) === String(tid));
const framesByStack = new Map([...new Set(samples.stack)].map((stack) => [stack, framesOf(stack)]));
const stacks = samples.stack.map((stack) => framesByStack.get(stack));

function forEachSampleInTurn(clockError, use, margin = MARGIN_MS) {
  let next = 0;
  samples.time.forEach((sinceStart, index) => {
    const time = sinceStart + (meta.startTime - origin) + clockError;
    while (next < turns.length && turns[next].end - margin < time) ++next;
    if (next < turns.length && time >= turns[next].start + margin) use(index, turns[next]);
  });
}

// The program and vmp use one clock, but each converts it to the time of day with an error of its
// own. That is one constant for the whole run: the one that puts most samples in the right group.
function findClockError() {
  const groups = stacks.map((frames) => Number(frames.findLast(isOurs)?.id));
  let best = {error: 0, hits: -1};
  for (const [step, steps] of [[0.1, 50], [0.01, 10]]) {
    const centre = best.error;
    for (let i = -steps; i <= steps; ++i) {
      const error = centre + i * step;
      let hits = 0;
      forEachSampleInTurn(error, (index, {ids}) => (hits += Number(groups[index] === ids.at(-1))), 0);
      if (hits > best.hits) best = {error, hits};
    }
  }
  return best.error;
}

const count = {samples: 0, right: 0, wrong: 0, beforeEntry: 0, calls: 0, lines: 0};
const tiers = new Map();
const mistakes = new Map();
const tally = (map, key) => map.set(key, (map.get(key) ?? 0) + 1);
forEachSampleInTurn(findClockError(), (index, turn) => {
  const frames = stacks[index];
  // Time that no sample covers has a note, and no stack.
  if (frames.length === 1 && /^\[(unsampled|kernel)/.test(frames[0].name)) return;
  ++count.samples;
  const isRight = hasPath(frames, turn.ids) && !endsInBareInterpreter(frames);
  if (frames.some(isMark)) return;
  if (frames.some(isBeforeEntry)) ++count.beforeEntry;
  ++count[isRight ? 'right' : 'wrong'];
  if (!isRight) return void tally(mistakes, frames.slice(-4).map(({name, tier}) => `${name.replace(/\d+$|\(.*/, '')} [${tier}]`).join(' > '));
  frames.filter(isOurs).forEach((frame, i, ours) => {
    tally(tiers, frame.tier);
    if (i + 1 === ours.length) return;
    ++count.calls;
    if (CALLS[frame.kind][ours[i + 1].kind].includes(frame.line)) ++count.lines;
    else tally(mistakes, `${frame.kind} [${frame.tier}] calls ${ours[i + 1].kind} at line ${frame.line}`);
  });
});

const frameCount = [...tiers.values()].reduce((a, b) => a + b, 0);
console.log(`right stacks: ${count.right} of ${count.samples}`);
console.log(`wrong and unmarked: ${count.wrong} of ${count.samples}`);
console.log(`in a call, before its function is entered: ${count.beforeEntry} of ${count.samples}`);
console.log(`calls with the right line: ${count.lines} of ${count.calls}`);
for (const [tier, frames] of tiers) console.log(`${tier} frames: ${frames} of ${frameCount}`);
for (const [mistake, times] of [...mistakes].sort((a, b) => b[1] - a[1]).slice(0, 8)) console.log(`  ${times} times: ${mistake}`);
