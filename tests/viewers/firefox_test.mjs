// Reads our files with Mozilla's own loader.
import assert from 'node:assert/strict';
import {spawnSync} from 'node:child_process';
import {mkdtempSync, readFileSync, rmSync} from 'node:fs';
import {test} from 'node:test';
import {setTimeout} from 'node:timers/promises';
import {gunzipSync} from 'node:zlib';

// Gives `use` a function that runs one query.
async function withProfile(file, use) {
  const sessions = mkdtempSync('/tmp/pq'); // It holds a socket, whose path must be short.
  const env = {...process.env, PROFILER_CLI_SESSION_DIR: sessions, PROFILER_CLI_NO_SYMBOLICATE: '1'};
  const run = (command) =>
    spawnSync('node_modules/.bin/profiler-cli', command.split(' '), {env, encoding: 'utf8', maxBuffer: 1e8});
  try {
    const loaded = run(`load ${file}`);
    // On a busy machine, the daemon comes up after `load` has given up waiting.
    for (let tries = 0; loaded.status !== 0 && run('status').status !== 0; ++tries) {
      assert.ok(tries < 30, loaded.stderr);
      await setTimeout(500);
    }
    use((command) => {
      const result = run(`${command} --json`);
      assert.equal(result.status, 0, result.stderr);
      return JSON.parse(result.stdout);
    });
  } finally {
    run('stop');
    rmSync(sessions, {recursive: true, force: true});
  }
}

const pathOf = (node) => [node, ...(node.children.length > 0 ? pathOf(node.children[0]) : [])];
const treeOf = (query, thread = 't-0') => query(`thread samples-top-down --thread ${thread} --max-lines 1000`).regularCallTree;

test('totals, trees, tiers, lines, inlined frames, markers and counters', () =>
  withProfile('known.json.gz', (query) => {
    // The viewer ignores the CPU time of a thread's first sample.
    assert.deepEqual(query('thread list').threads.map((t) => [t.name, t.tid, t.cpuMs]), [['main', 100, 14.5], ['helper', 101, 4.5]]);

    const summary = (thread) => pathOf(treeOf(query, thread)).slice(1).map((n) => [n.name, n.totalSamples, n.selfSamples, n.inlineStatus]);
    assert.deepEqual(summary('t-0'), [['main', 30, 0, undefined], ['run', 30, 0, undefined], ['sum', 30, 10, undefined], ['square', 20, 20, 'inlined']]);
    assert.deepEqual(summary('t-1'), [['compile', 10, 0, undefined], ['emit', 10, 10, 'inlined']]);

    const [script] = query('thread samples --thread t-0').categoryBreakdown.categories;
    assert.deepEqual(script.subcategories.map((tier) => [tier.name, tier.samples]), [['Optimized', 24], ['Baseline', 6]]);

    query('thread select t-0');
    const square = pathOf(treeOf(query)).at(-1).functionHandle;
    const hot = query(`function annotate ${square}`).srcAnnotation.lines.filter((line) => line.selfSamples > 0);
    assert.deepEqual(hot.map((line) => [line.lineNumber, line.selfSamples]), [[2, 20], [5, 6], [6, 4]]);
    assert.equal(hot[0].sourceText, '  return x * x;');

    const markers = query('thread markers --list --thread t-0').flatMarkers;
    assert.deepEqual(markers.map((m) => [m.name, m.label, m.start, m.duration]), [['Compile', 'sum', 2, 3], ['Deoptimize', 'square', 16, undefined]]);
    assert.deepEqual(query(`marker stack ${markers[1].handle}`).stack.frames.map((f) => f.name), ['square', 'sum', 'run', 'main']);

    assert.deepEqual([...new Set(query('counter info c-0').graph)], [4096, 12288, 8192]);
  }));

test('any name stays text', () =>
  withProfile('odd.json', (query) => {
    const path = pathOf(treeOf(query)).slice(1);
    assert.deepEqual(path.slice(0, 7).map((node) => node.name), ['a;b', `say "hi" \\ 'there'`, '</script><img src=x onerror=alert(1)><!--', 'bell\x07\n\0.', 'bad\ufffd\ufffd', '(anonymous)', '<lambda>']);
    assert.equal(path[7].name.length, 65536);
    assert.equal(path[7].selfSamples, 5);
  }));

test('an empty profile opens', () => withProfile('empty.json', (query) => assert.equal(treeOf(query).children.length, 0)));

test('a tail-call profile has a single root', () =>
  withProfile('tail_calls.json.gz', (query) => {
    const tree = treeOf(query);
    // Time that no walk stands for is not a stack.
    const roots = tree.children.filter((root) => !['[kernel]', '[unsampled]'].includes(root.name));
    assert.deepEqual(roots.map((root) => root.name), ['_start']);
    assert.match(JSON.stringify(tree), /"name":"wide"/);
  }));

test('the VM marks its compilations and deoptimizations', () =>
  withProfile('deoptimize.json.gz', (query) => {
    const markers = query('thread markers --list --thread t-0').flatMarkers;
    assert.ok(markers.some((m) => m.name === 'Compile' && m.label === 'sum (OSR)' && m.duration > 0));
    const deoptimized = markers.find((m) => m.name === 'Deoptimize' && m.label === 'twice');
    assert.equal(deoptimized.data.labels, 'isolate=main');
    assert.ok(query(`marker stack ${deoptimized.handle}`).stack.frames.some((frame) => frame.name === 'twice'));
  }));

const selfBytes = (query, strategy) =>
  query(`thread samples --thread t-0 --strategy ${strategy}`).topFunctionsBySelf.filter((f) => f.selfSamples > 0);

test('native and managed allocations, and what is retained', () =>
  withProfile('heap.json.gz', (query) => {
    const bytes = (strategy) => selfBytes(query, strategy).map((f) => [f.name, f.selfSamples]);
    assert.deepEqual(bytes('js-allocations'), [['app.js!sum', 3072]]);
    assert.deepEqual(bytes('native-allocations'), [['app.js!square', 9216], ['app.js!sum', 3072]]);
    assert.deepEqual(bytes('native-retained-allocations'), [['app.js!sum', 3072], ['app.js!square', 1024]]);
  }));

test('the leaking script line is on top of retained memory', () =>
  withProfile('leak.json.gz', (query) => {
    assert.match(selfBytes(query, 'js-allocations')[0].name, /!render$/);
    const [top] = selfBytes(query, 'native-retained-allocations');
    query('thread select t-0');
    const {lines} = query(`function annotate ${top.functionHandle} --strategy native-retained-allocations`).srcAnnotation;
    assert.deepEqual(lines.filter((line) => line.selfSamples > 0).map((line) => line.sourceText), ['  let entry = array(30);  // Never dropped from the list.']);
    assert.ok(query('counter list').counters.some((counter) => counter.label === 'Managed heap'));
    assert.ok(query('thread markers --list').flatMarkers.some((marker) => marker.name === 'Collect' && marker.duration > 0));
  }));

// The loader accepts short columns and indexes that lead nowhere.
test('every table is whole, and every index in range', () => {
  for (const file of ['known', 'odd', 'empty', 'deoptimize', 'leak']) {
    const text = new TextDecoder('utf-8', {fatal: true}).decode(gunzipSync(readFileSync(`${file}.json.gz`)));
    const {shared, threads, libs, counters} = JSON.parse(text);
    const {stringArray, stackTable, frameTable, funcTable, resourceTable, nativeSymbols, sources} = shared;
    const tables = [stackTable, frameTable, funcTable, resourceTable, nativeSymbols, sources,
      ...threads.flatMap((t) => [t.samples, t.markers, t.nativeAllocations ?? {}, t.jsAllocations ?? {}]), ...counters.map((c) => c.samples)];
    for (const table of tables) {
      for (const column of Object.values(table).filter(Array.isArray)) assert.equal(column.length, table.length);
    }
    const references = [[stackTable.frame, frameTable], [frameTable.func, funcTable], [frameTable.nativeSymbol, nativeSymbols],
      [funcTable.name, stringArray], [funcTable.resource, resourceTable], [funcTable.source, sources], [resourceTable.lib, libs],
      [nativeSymbols.libIndex, libs], [sources.filename, stringArray], ...threads.map((t) => [t.samples.stack, stackTable])];
    for (const [column, target] of references) assert.ok(column.every((index) => index === null || index < target.length));
    assert.ok(stackTable.prefix.every((caller, stack) => caller === null || caller < stack));
  }
});
