// Usage: node tail_calls.js [SECONDS]
// Two WebAssembly functions, of 1 and 12 arguments, that call each other by return_call.
'use strict';

const vector = (items) => [items.length, ...items.flat()];
const section = (id, items) => [id, ...vector(vector(items))];
const name = (text) => vector([...Buffer.from(text)]);
const [I32, GET, CONST, IF, END, RETURN, RETURN_CALL, EQZ, ADD, SUB] = [0x7f, 0x20, 0x41, 0x04, 0x0b, 0x0f, 0x12, 0x45, 0x6a, 0x6b];
const type = (count) => [0x60, ...vector(Array(count).fill(I32)), 1, I32];
const body = (code) => vector([0, ...code, END]);

const narrow = [GET, 0, EQZ, IF, 0x40, CONST, 7, RETURN, END, GET, 0, ...Array(11).fill([CONST, 1]).flat(), RETURN_CALL, 1];
const wide = [GET, 0, GET, 11, SUB, GET, 9, GET, 10, SUB, ADD, RETURN_CALL, 0];
const names = [...name('name'), ...section(1, [[0, ...name('narrow')], [1, ...name('wide')]])];
const bytes = [
  ...[0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
  ...section(1, [type(1), type(12)]),
  ...section(3, [0, 1]),
  ...section(7, [[...name('narrow'), 0, 0]]),
  ...section(10, [body(narrow), body(wide)]),
  ...[0, ...vector(names)],
];
const {exports: wasm} = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(bytes)));

function drive() {
  if (wasm.narrow(100) !== 7) throw new Error('the result is wrong');
}

// The clock is the cheaper to read, but a busy machine gives less CPU time than it shows.
const seconds = Number(process.argv[2] ?? 2);
const end = Date.now() + 1000 * seconds;
const cpuSeconds = ({user, system} = process.cpuUsage()) => (user + system) / 1e6;
const hasTimeLeft = () => Date.now() < end || cpuSeconds() < seconds;
while (hasTimeLeft()) for (let i = 0; i < 100; ++i) drive();
console.log('done');
