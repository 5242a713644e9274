import {CPUProfileDataModel} from '@paulirish/trace_engine/models/cpu_profile/CPUProfileDataModel.js';
import assert from 'node:assert/strict';
import {readFileSync} from 'node:fs';
import {test} from 'node:test';

const load = (name) => new CPUProfileDataModel(JSON.parse(readFileSync(`${name}.cpuprofile`, 'utf8')));
const pathOf = (node) => [node, ...(node.children.length > 0 ? pathOf(node.children[0]) : [])];

test('each thread has its tree, with times and lines', () => {
  const model = load('known');
  assert.equal(model.totalHitCount, 40);
  const threads = Object.fromEntries(model.profileHead.children.map((node) => [node.functionName, pathOf(node).slice(1)]));
  const times = (path) => path.map((node) => [node.functionName, Math.round(node.total), Math.round(node.self)]);
  const main = threads['(thread 100: main)'];
  assert.deepEqual(times(main), [['main', 30, 0], ['run', 30, 0], ['sum', 30, 10], ['square', 20, 20]]);
  assert.deepEqual(times(threads['(thread 101: helper)']), [['compile', 10, 0], ['emit', 10, 10]]);
  assert.deepEqual([main[2].url, main[2].lineNumber], ['app.js', 3]);
  assert.deepEqual(main[2].positionTicks, [{line: 5, ticks: 6}, {line: 6, ticks: 4}]);
});

test('any name stays text', () => {
  const names = pathOf(load('odd').profileHead).map((node) => node.functionName);
  assert.deepEqual(names.slice(3, 7), ['</script><img src=x onerror=alert(1)><!--', 'bell\x07\n\0.', 'bad\ufffd\ufffd', '(anonymous)']);
  assert.equal(names[8].length, 65536);
});

test('an empty profile opens', () => assert.equal(load('empty').totalHitCount, 0));
