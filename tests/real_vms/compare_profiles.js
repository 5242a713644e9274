// Usage: node compare_profiles.js OURS.cpuprofile V8S.cpuprofile SCRIPT_NAME
// Prints how many JavaScript frames we named, and how our hottest functions compare with V8's own.
'use strict';
const {readFileSync} = require('node:fs');

const [ourFile, theirFile, script] = process.argv.slice(2);
const isInScript = (frame) => frame.url.endsWith(script);

// Each sample's frames, leaf first, from when the script began to run.
function stacksIn(file) {
  const {nodes, samples} = JSON.parse(readFileSync(file, 'utf8'));
  const byId = new Map(nodes.map((node) => [node.id, node]));
  for (const node of nodes) for (const child of node.children ?? []) byId.get(child).parent = node;
  const stacks = samples.map((id) => {
    const stack = [];
    for (let node = byId.get(id); node; node = node.parent) stack.push(node.callFrame);
    return stack;
  });
  return stacks.slice(stacks.findIndex((stack) => stack.some(isInScript)));
}

// An interpreter frame with no function after it is a JavaScript frame that we failed to name.
function countNamed(stacks) {
  let [named, unnamed] = [0, 0];
  for (const stack of stacks) {
    stack.forEach((frame, index) => {
      if (/\.c?js$|^node:/.test(frame.url)) ++named;
      const isInterpreter = frame.functionName.includes('InterpreterEntryTrampoline');
      const isBare = isInterpreter && index > 0 && !/\.c?js$|^node:/.test(stack[index - 1].url);
      if (isBare || frame.functionName.includes('[unknown')) ++unnamed;
    });
  }
  return `${named} of ${named + unnamed}`;
}

// V8 charges built-ins and native code to their caller, but not the collector or its own saving.
const isLeftOut = ({functionName}) => /Heap::CollectGarbage|ProfilerConnection::/.test(functionName);

// These built-ins have no frame, so V8's frame-pointer walk loses the function that called them.
function asV8WouldWalk(stack) {
  const isFrameless = /^Builtin:((Keyed)?(Load|Store)IC|Call|Baseline)/.test(stack[0].functionName);
  return isFrameless && isInScript(stack[1]) ? stack.slice(2) : stack;
}

function hottest(stacks, count) {
  const samples = new Map();
  for (const stack of stacks) {
    const frame = stack.find(isInScript);
    if (!frame || stack.some(isLeftOut)) continue;
    const key = `${frame.functionName.replace(/ \[.*/, '') || '(anonymous)'}:${frame.lineNumber}`;
    samples.set(key, (samples.get(key) ?? 0) + 1);
  }
  return [...samples.keys()].sort((a, b) => samples.get(b) - samples.get(a)).slice(0, count);
}

const ours = stacksIn(ourFile);
const theirTop = hottest(stacksIn(theirFile), 10);
console.log(`named frames: ${countNamed(ours)}\nV8's 10 hottest: ${theirTop}`);
for (const [how, stacks] of [['as walked', ours], ['as V8 would walk', ours.map(asV8WouldWalk)]]) {
  const ourTop = hottest(stacks, 20);
  const shared = theirTop.filter((key) => ourTop.includes(key));
  console.log(`our 20, ${how}: ${shared.length} of ${theirTop.length} in ${ourTop}`);
}
