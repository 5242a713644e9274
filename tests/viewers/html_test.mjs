import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import {readFileSync, writeFileSync} from 'node:fs';
import {after, before, describe, test} from 'node:test';
import {isDeepStrictEqual} from 'node:util';
import {BROWSERS, launch, withPage} from './browser.mjs';

const run = (program, ...words) => execFileSync(program, words, {encoding: 'utf8', stdio: 'pipe'});
run('./jit_test_vm', '--keep-code', '--profile', 'real.html', '--profile', 'real.pb.gz', 'examples/mixed_stack.vm');
run('./vmp', 'report', 'real.pb.gz', '-o', 'real.folded');
run('./vmp', 'report', 'real.folded', '-o', 'counted.html');
writeFileSync('before.folded', 'main;same 100\nmain;grew 100\nmain;gone 50\n');
writeFileSync('after.folded', 'main;same 100\nmain;grew 400\n');
run('./vmp', 'diff', 'before.folded', 'after.folded', '-o', 'diff.html');

// Each function's self and total count, worked out here from the text of a folded file.
function costsIn(file) {
  const costs = new Map();
  for (const line of readFileSync(file, 'utf8').trimEnd().split('\n')) {
    const count = Number(line.slice(line.lastIndexOf(' ')));
    const names = line.slice(0, line.lastIndexOf(' ')).split(';').map((label) => label.replace(/(?<=.) \[[a-z]+\]$/, ''));
    for (const name of new Set(names)) costs.set(name, {self: 0, ...costs.get(name), total: (costs.get(name)?.total ?? 0) + count});
    costs.get(names.at(names.length > 1 && names.at(-1) === '[kernel]' ? -2 : -1)).self += count;
  }
  return costs;
}

const APART = 'scripts=false&merged=false';

for (const name of BROWSERS) {
  describe(name, () => {
    let browser;
    before(async () => (browser = await launch(name)));
    after(() => browser?.close());
    const use = (title, address, body, viewport) => test(title, (t) => withPage(browser, address, (page, reader) => body(page, reader, t), viewport));

    use('it opens on the hottest script function, with its tiers merged and their split in sight', 'known', async (page, reader) => {
      assert.equal(await reader.text('#total'), '40.0 ms of CPU time');
      assert.deepEqual(await reader.table(), [
        ['20.0 ms 50.0%', '20.0 ms 50.0%', 'square app.js:1', '', '2'],
        ['10.0 ms 25.0%', '30.0 ms 75.0%', 'sum app.js:4', '', '5, 6'],
        ['10.0 ms 25.0%', '10.0 ms 25.0%', '[no script frame]', '', ''],
        ['0.0 ms 0.0%', '30.0 ms 75.0%', 'run app.js:7', '', ''],
      ]);
      assert.match(await reader.hover(2, 0.3), /^sum\n30.0 ms \(75.0%\), self 10.0 ms\noptimized 80.0%, baseline 20.0%/);
      assert.notEqual(await reader.color(2, 0.1), await reader.color(2, 0.5));
      assert.equal(await page.$eval('tbody tr:nth-child(2) .split', ({title}) => title), 'baseline 60.0%, optimized 40.0%');
    });

    use('the table sorts, and is linked to the graph both ways', 'known', async (page, reader) => {
      const names = async () => (await reader.table()).map((row) => row[2].split(' ')[0]).join();
      await page.click('th:nth-child(3) button');
      assert.equal(await names(), '[no,run,square,sum');
      await page.click('th:nth-child(3) button');
      assert.equal(await names(), 'sum,square,run,[no');

      const plain = await reader.color(3, 0.3);
      await page.click('tbody tr:nth-child(2) button');
      assert.match(await reader.text('#box'), /^square\n/);
      assert.notEqual(await reader.color(3, 0.3), plain);
      await reader.click(2, 0.3);
      assert.match(await reader.text('tr[aria-selected=true]'), /sum/);
      assert.match(await reader.text('#details'), /Self by line: line 5 \(60.0%\), line 6 \(40.0%\)/);
    });

    use('its figures are those of the folded file, in each view', 'counted#scripts=false', async (page, reader) => {
      const check = async (...flags) => {
        run('./vmp', 'report', 'real.folded', '-o', `${name}.folded`, ...flags);
        while (await reader.text('#more')) await page.$eval('#more', (button) => button.click());
        const shown = await page.$$eval('#functions tbody tr', (rows) =>
          rows.map(({cells}) => [cells[2].firstChild.title, {self: parseInt(cells[0].textContent), total: parseInt(cells[1].textContent)}]));
        assert.ok(shown.length >= 2);
        const expected = costsIn(`${name}.folded`);
        for (const [title, cost] of shown) {
          const whole = title.endsWith('…') ? [...expected.keys()].filter((key) => key.startsWith(title.slice(0, -1))) : [title];
          assert.ok(whole.some((key) => isDeepStrictEqual(cost, expected.get(key))), title);
        }
        assert.equal(shown.length, expected.size);
      };
      await check();
      await page.click('#scripts');
      await check('--script-only');
      await page.$$eval('tbody button', (buttons) => buttons.find(({title}) => title === 'sort_round').click());
      await page.click('#focus');
      await check('--script-only', '--focus', 'sort_round');
    });

    use('a thread, a label and a stretch of time narrow it', `known#${APART}`, async (page, reader) => {
      await reader.pick('#label', 'isolate=a');
      assert.equal(await reader.text('#total'), '10.0 ms of CPU time');
      await reader.pick('#label', 'Any');
      await reader.pick('#thread', 'main');
      await page.$eval('#from', (field) => (field.value = '0.004'));
      await page.$eval('#to', (field) => Object.assign(field, {value: '0.012'}).dispatchEvent(new Event('change')));
      assert.match(run('./vmp', 'report', 'known.pb.gz', '--thread', 'main', '--from', '0.004', '--to', '0.012'), /over 8.0 ms/);
      assert.equal(await reader.text('#total'), '8.0 ms of CPU time');

      const {x, y, width} = await (await page.$('#timeline')).boundingBox();
      await page.mouse.move(x + 1, y + 5);
      await page.mouse.down();
      await page.mouse.move(Math.round(x + (width * 5.5) / 101), y + 5);
      await page.mouse.up();
      assert.equal(await reader.text('#total'), '6.0 ms of CPU time');
      await reader.pick('#thread', 'helper');
      await reader.pick('#label', 'isolate=b');
      assert.match(await reader.text('#empty'), /^No sample is in the thread, label/);
    });

    use('Back from another page brings the graph back with the controls', `heap#${APART}`, async (page, reader) => {
      await reader.pick('#metric', 'allocated memory');
      assert.equal(await reader.text('#total'), '11.0 KiB of allocated memory');
      await reader.pick('#metric', 'live memory');
      await reader.open('empty');
      await reader.back();
      assert.equal(await page.$eval('#metric', (menu) => menu.selectedOptions[0].text), 'live memory');
      assert.equal(await reader.text('#total'), '4.0 KiB of live memory');
      assert.match(await reader.hover(3, 0.3), /^sum\n3.0 KiB \(75.0%\), self 3.0 KiB\nbaseline/);
    });

    use('the address holds the thread, metric, search and zoom', `heap#${APART}`, async (page, reader) => {
      const isZoomedOnBaseline = async (row) => assert.match(await reader.hover(row, 0.97), /^sum\n.*\nbaseline/);
      await reader.pick('#thread', 'main');
      await reader.click(3, 0.9);
      await page.type('#search', 'run');
      await reader.pick('#metric', 'allocated memory');
      await isZoomedOnBaseline(3);
      await page.reload();
      await reader.settle();
      assert.equal(await reader.text('#total'), '11.0 KiB of allocated memory');
      assert.equal(await page.$eval('#search', ({value}) => value), 'run');
      await isZoomedOnBaseline(3);
      await page.click('#inverted');
      await isZoomedOnBaseline(1);
      await reader.back();
      await reader.back();
      assert.equal(await reader.text('#total'), '30.0 ms of CPU time');
      await isZoomedOnBaseline(3);
    });

    use('an address for another profile does no harm', 'known#metric=7&thread=9&focus=999&zoom=x.5000.-1&mode=y&sort=z&label=q', async (page, reader) => {
      assert.equal(await reader.text('#total'), '40.0 ms of CPU time');
      assert.equal((await reader.table()).length, 4);
    });

    use('the keyboard reaches, reads and zooms each box', `known#${APART}`, async (page, reader) => {
      const isAtGraph = () => page.evaluate(() => document.activeElement.id === 'graph');
      await page.focus('#search');
      for (let tabs = 0; tabs < 30 && !(await isAtGraph()); ++tabs) await page.keyboard.press('Tab');
      for (const key of ['Down', 'Down', 'Down', 'Right']) await page.keyboard.press(`Arrow${key}`);
      assert.match(await reader.text('#box[role=status]'), /^sum\n6.0 ms \(15.0%\), self 6.0 ms\nbaseline/);
      await page.keyboard.press('Enter');
      assert.match(await reader.hover(3, 0.05), /baseline/);
      await page.keyboard.press('ArrowLeft');
      assert.match(await reader.text('#box'), /^sum\n24.0 ms/);
      await page.keyboard.press('Escape');
      assert.match(await reader.hover(1, 0.9), /^compile\n/);
    });

    use('a tap reads a box, and a second zooms', `known#${APART}`, async (page, reader) => {
      await page.$eval('#viewport', (viewport) => viewport.scrollIntoView());
      const isZoomed = () => page.$eval('#reset', ({disabled}) => !disabled);
      await reader.tap(3, 0.7);
      await page.waitForFunction(() => document.querySelector('#box').textContent.startsWith('sum\n6.0 ms'));
      assert.equal(await isZoomed(), false);
      await new Promise((done) => setTimeout(done, 600)); // Or the browser takes the two for a double tap.
      await reader.tap(3, 0.7);
      await page.waitForFunction(() => !document.querySelector('#reset').disabled);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    }, {width: 420, height: 800, hasTouch: true});

    use('search lists what matched, exactly or by pattern, and steps through the boxes', `known#${APART}`, async (page, reader) => {
      await page.keyboard.type('/');
      await page.keyboard.type('UM');
      assert.equal(await reader.text('#matched'), '1 function matches, with 75.0%');
      await page.keyboard.press('Enter');
      assert.match(await reader.text('#box'), /^sum\n24.0 ms/);
      await page.keyboard.press('Enter');
      assert.match(await reader.text('#box'), /^sum\n6.0 ms/);
      assert.match(await reader.text('#matched'), /Box 2 of 2$/);

      const search = async (mode, text) => {
        await page.select('#mode', mode);
        await page.$eval('#search', (field, value) => (field.value = value) && field.dispatchEvent(new Event('input')), text);
        return (await reader.table()).map((row) => row[2].split(' ')[0]).join();
      };
      assert.equal(await search('part', 'app.js'), 'square,sum,run');
      assert.equal(await search('exact', 'su'), '');
      assert.equal(await search('exact', 'square'), 'square');
      assert.equal(await reader.text('#matched'), '1 function matches, with 50.0%');
      assert.equal(await search('pattern', '^(e|c)'), 'emit,compile');
      await search('pattern', '(');
      assert.match(await reader.text('#matched'), /^That is not a regular expression/);
    });

    use('a match that is out of sight is scrolled to', 'long#scripts=false&mode=exact&search=f59', async (page, reader) => {
      assert.ok(!(await reader.labels()).includes('f50'));
      await page.click('#next');
      assert.match(await reader.text('#box'), /^f59\n/);
      assert.ok((await reader.labels()).includes('f59'));
    });

    use("a cut label keeps a function's own name, and whole characters", 'long#scripts=false', async (page, reader) => {
      const [, family, grow] = await reader.labels();
      assert.match(family, /^(👨\u200d👩\u200d👧)+…$/u);
      assert.equal(grow, 'Table::Grow');
    });

    use('the tooltip gives each line its share, and follows a scroll', 'long#scripts=false', async (page, reader) => {
      assert.equal(await reader.hover(3, 0.1), 'f2\n58.0 ms (100.0%), self 1.0 ms\nbaseline, from a.js:1');
      assert.match(await reader.hover(4, 0.1), /^f3\n[^]*\nline 7 \(100.0%\)$/);
      await page.$eval('#viewport', (viewport) => (viewport.scrollTop = 5 * 18));
      await reader.settle();
      assert.match(await reader.text('#tooltip'), /^f8\n/);
      await reader.open(`known#${APART}`);
      assert.match(await reader.hover(3, 0.3), /\nline 5 \(83.3%\), line 6 \(16.7%\)$/);
    });

    use('threads have their time, and the main one a mark', 'known', async (page) => {
      assert.deepEqual(await page.$$eval('#thread option', (options) => options.map(({text}) => text)), [
        'All threads',
        'main (main thread, 100): 30.0 ms, 75.0%',
        'helper (101): 10.0 ms, 25.0%',
      ]);
    });

    use('any name stays text, and the tooltip stays on the screen', 'odd', async (page, reader) => {
      const attack = '</script><img src=x onerror=alert(1)><!--';
      assert.equal(await reader.text('#program'), attack);
      await page.$eval('#viewport', (viewport) => viewport.scrollIntoView());
      await reader.settle();
      assert.ok((await reader.hover(3, 0.5)).startsWith(`${attack}\n`));
      assert.match(await reader.hover(8, 0.95), /^n{299}…/);
      const {x, y, width, height} = await (await page.$('#tooltip')).boundingBox();
      assert.ok(x >= 0 && y >= 0 && x + width <= 420 && y + height <= 400);
      await reader.click(3, 0.5);
      assert.equal(await reader.text('#details h2'), attack);
      assert.equal((await page.$$('img')).length, 0);
    }, {width: 420, height: 400});

    use('an empty profile says why, and the legend explains each colour', 'empty', async (page, reader) => {
      assert.equal(await reader.text('#total'), 'No samples');
      assert.match(await reader.text('#empty'), /^No thread ran for as long as one sampling interval/);
      await reader.open('known');
      await page.click('#legend summary');
      assert.match(await reader.text('#legend dl'), /baselineA script function from the quick compiler.*palerInlined/);
    });

    use("a function's details have its hot instructions", 'real', async (page, reader) => {
      await page.click('tbody tr button');
      const terminal = run('./vmp', 'report', 'real.pb.gz', '--instructions', '--function', await reader.text('#details h2'));
      const sampled = await page.$$eval('.listing:first-of-type .sampled', (rows) => rows.map(({cells}) => [...cells].map((cell) => cell.textContent)));
      assert.ok(sampled.some(([, , , source]) => /^mixed_stack.vm:\d+.*sum/.test(source)));
      for (const cells of sampled) assert.ok(terminal.replace(/ +/g, ' ').includes(cells.join(' ').replace(/ +/g, ' ').trim()), cells.join());
    });

    use('a difference shows what grew, and what is gone', 'diff', async (page, reader) => {
      assert.equal(await reader.text('#total'), '250 before, and 500 samples after');
      assert.deepEqual((await reader.table()).slice(0, 2), [
        ['100 40.0%', '400 80.0%', '+300', 'grew'],
        ['50 20.0%', '0 0.0%', '−50', 'gone'],
      ]);
      assert.match(await reader.hover(2, 0.97), /^gone\n50 before, 0 after \(−50\)/);
      const isRed = async (across) => (await reader.color(2, across)).split(',').map(Number).reduce((red, other, i) => (i === 2 ? red > other : red));
      assert.deepEqual([await isRed(0.3), await isRed(0.97)], [true, false]);
    });

    // Counts drawing rather than time, so that a busy machine does not matter.
    use('with a million samples, only what fits the window is drawn', 'large#scripts=false', async (page, reader, t) => {
      t.diagnostic(`load: ${await page.evaluate(() => performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd.toFixed(0))} ms`);
      assert.equal(await reader.text('#total'), '1000.00 s of CPU time');
      assert.equal((await reader.table()).length, 100);
      for (const [action, code] of Object.entries({
        zoom: "const box = graph.getBoundingClientRect(); graph.dispatchEvent(new MouseEvent('click', {clientX: box.x + 5, clientY: box.y + 45}))",
        search: "search.value = '12'; search.dispatchEvent(new Event('input'))",
        next: 'next.click()',
        'script frames': 'scripts.click(); reset.click()',
        invert: 'inverted.click()',
      })) {
        const {shapes, milliseconds} = await page.evaluate(`(() => {
          const [graph, search, next, scripts, reset, inverted] = ['graph', 'search', 'next', 'scripts', 'reset', 'inverted'].map((id) => document.getElementById(id));
          let shapes = 0;
          graph.getContext('2d').fillRect = () => ++shapes;
          const start = performance.now();
          ${code};
          return {shapes, milliseconds: performance.now() - start};
        })()`);
        t.diagnostic(`${action}: ${shapes} shapes in ${milliseconds.toFixed(0)} ms`);
        assert.ok(shapes > 0 && shapes < 7 * 2000, action);
      }
      assert.match(await reader.hover(1, 0.5), /^others, each too narrow to draw\n/);
      assert.equal(await page.$eval('#graph', ({style}) => style.cursor), '');
    });
  });
}
