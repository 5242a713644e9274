import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import {test} from 'node:test';

// Names are left for pprof to rework if it wants to, as they are for users.
const pprof = (...words) => execFileSync('go', ['tool', 'pprof', ...words], {encoding: 'utf8'}).replace(/ +/g, ' ');

test('stacks have their lines and inlined frames', () => {
  const traces = pprof('-traces', '-lines', 'known.pb.gz');
  assert.match(traces, /File: toy\nBuild ID: abcd\nType: cpu\n/);
  assert.match(traces, /Duration: 100ms, Total samples = 40ms/);
  assert.ok(traces.includes(' 20ms square app.js:2 (inline)\n sum app.js:5\n run app.js:8\n main toy.c:3\n'), traces);
  assert.ok(traces.includes(' 10ms emit toy.c:12 (inline)\n compile toy.c:21\n'), traces);
});

test('labels select samples', () => {
  const top = (focus) => pprof('-top', '-sample_index=samples', `-tagfocus=${focus}`, 'known.pb.gz');
  assert.match(top('isolate=a'), /accounting for 10, 25.00% of 40 total/);
  assert.match(top('tier=optimized'), /accounting for 24, /);
  assert.match(top('thread=helper'), /accounting for 10, [^]* emit/);
});

test('any name stays text', () => {
  const traces = pprof('-traces', 'odd.pb.gz');
  for (const name of ['a;b', `say "hi" \\ 'there'`, 'bad\ufffd\ufffd', '(anonymous)', '<lambda>', `5ms ${'n'.repeat(65536)}`]) {
    assert.ok(traces.includes(` ${name}\n`), name);
  }
});

test('an empty profile opens', () => assert.match(pprof('-raw', 'empty.pb.gz'), /PeriodType: cpu nanoseconds/));

test('the four heap sample types sit beside time', () => {
  const total = (...flags) => /accounting for (\S+),/.exec(pprof('-top', ...flags, 'heap.pb.gz'))[1];
  const types = ['alloc_objects', 'alloc_space', 'inuse_objects', 'inuse_space'];
  assert.deepEqual(types.map((type) => total(`-sample_index=${type}`)), ['98', '11kB', '97', '4kB']);
  assert.equal(total(), '40ms');
  assert.equal(total('-sample_index=inuse_space', '-tagfocus=type=Array'), '3kB');
});

test('the leaking script line is on top of live bytes', () => {
  assert.match(pprof('-top', '-lines', 'leak.pb.gz'), /Type: inuse_space[^]*cum%\n.* remember \S*leak.vm:14\b/);
  assert.match(pprof('-top', '-lines', '-sample_index=alloc_space', 'leak.pb.gz'), /cum%\n.* render \S*leak.vm:8\b/);
});
