// Uses the flame graph in headless Chromium, as a person would.
import assert from 'node:assert/strict';
import {execSync} from 'node:child_process';
import {test} from 'node:test';
import {pathToFileURL} from 'node:url';
import {chromium} from 'playwright-core';

const ROW_HEIGHT = 18;

async function withPage(name, use) {
  const executablePath = execSync('command -v chromium || command -v chromium-browser', {encoding: 'utf8'}).trim();
  // The temporary directory holds a socket, whose path must be short.
  const browser = await chromium.launch({executablePath, args: ['--disable-gpu'], env: {...process.env, TMPDIR: '/tmp'}});
  try {
    const page = await browser.newPage({viewport: {width: 1000, height: 600}, offline: true});
    const trouble = [];
    page.on('pageerror', (error) => trouble.push(error.message));
    page.on('console', (message) => message.type() === 'error' && trouble.push(message.text()));
    page.on('dialog', (dialog) => trouble.push(dialog.message()));
    page.on('request', (request) => request.isNavigationRequest() || trouble.push(request.url()));
    await page.goto(pathToFileURL(`${name}.html`).href);

    // A place is a row, and a share of the width.
    const point = async (row, across) => {
      const box = await page.locator('canvas').boundingBox();
      return [box.x + across * box.width, box.y + (row + 0.5) * ROW_HEIGHT];
    };
    await use(page, {
      click: async (row, across) => page.mouse.click(...(await point(row, across))),
      async hover(row, across) {
        await page.mouse.move(...(await point(row, across)));
        return (await page.isVisible('#tooltip')) ? page.textContent('#tooltip') : null;
      },
      color: (row, across) =>
        page.$eval('canvas', (canvas, [y, x]) => canvas.getContext('2d').getImageData(x * canvas.width, y, 1, 1).data.join(), [row * ROW_HEIGHT + 1, across]),
    });
    assert.deepEqual(trouble, []);
  } finally {
    await browser.close();
  }
}

test('hovering tells the place, the tier and the time', () =>
  withPage('known', async (page, graph) => {
    assert.equal(await page.textContent('#total'), '40.0 ms of CPU time');
    assert.equal(await graph.hover(3, 0.3), 'sum\napp.js:5\noptimized\n24.0 ms (60.0%), self 4.0 ms');
    assert.equal(await graph.hover(4, 0.3), 'square\napp.js:2\noptimized, inlined\n20.0 ms (50.0%), self 20.0 ms');
    assert.match(await graph.hover(3, 0.7), /^sum\napp.js:5\nbaseline\n6.0 ms/);
    assert.equal(await graph.hover(4, 0.7), null);
    const colors = [];
    for (const place of [[1, 0.3], [2, 0.3], [3, 0.3], [3, 0.7], [4, 0.3]]) colors.push(await graph.color(...place));
    assert.equal(new Set(colors).size, 5);
  }));

test('zoom, search, the inverted view and the thread filter', () =>
  withPage('known', async (page, graph) => {
    await graph.click(3, 0.7);
    assert.match(await graph.hover(3, 0.05), /baseline/);
    await page.keyboard.press('Escape');
    assert.match(await graph.hover(3, 0.06), /optimized/);

    const plain = await graph.color(4, 0.3);
    await page.keyboard.type('/SQUARE');
    assert.equal(await page.textContent('#matched'), 'Matched 50.0%');
    assert.notEqual(await graph.color(4, 0.3), plain);

    await page.check('#inverted');
    assert.match(await graph.hover(1, 0.1), /^square\n/);
    assert.match(await graph.hover(2, 0.1), /^sum\n[^]*20.0 ms/);

    await page.selectOption('#threads', {label: 'helper (101)'});
    assert.equal(await page.textContent('#total'), '10.0 ms of CPU time');
    assert.match(await graph.hover(1, 0.9), /^emit\ntoy.c:12\n/);
  }));

test('the metric switch', () =>
  withPage('heap', async (page, graph) => {
    assert.equal(await page.textContent('#total'), '40.0 ms of CPU time');
    await page.selectOption('#metrics', 'allocated memory');
    assert.equal(await page.textContent('#total'), '11.0 KiB of allocated memory');
    await page.selectOption('#metrics', 'live memory');
    assert.equal(await graph.hover(3, 0.3), 'sum\napp.js:5\nbaseline\n3.0 KiB (75.0%), self 3.0 KiB');
  }));

test('any name stays text', () =>
  withPage('odd', async (page, graph) => {
    const attack = '</script><img src=x onerror=alert(1)><!--';
    assert.equal(await page.textContent('#program'), attack);
    assert.ok((await graph.hover(3, 0.5)).startsWith(`${attack}\n`));
    assert.match(await graph.hover(8, 0.5), /^n{1000}…/);
    assert.equal(await page.locator('img').count(), 0);
  }));

test('an empty profile says so', () =>
  withPage('empty', async (page) => assert.equal(await page.textContent('#total'), 'No samples')));

// Counts drawing rather than time, so that a busy machine does not matter.
test('with 111,111 nodes, only what fits the window is drawn', (t) =>
  withPage('large', async (page, graph) => {
    assert.equal(await page.textContent('#total'), '100.00 s of CPU time');
    for (const [action, code] of Object.entries({
      zoom: "const box = document.querySelector('canvas').getBoundingClientRect(); document.querySelector('canvas').dispatchEvent(new MouseEvent('click', {clientX: box.x + 5, clientY: box.y + 45}))",
      search: "const search = document.querySelector('#search'); search.value = '12'; search.dispatchEvent(new Event('input'))",
      invert: "document.querySelector('#inverted').click()",
    })) {
      const {boxes, milliseconds} = await page.evaluate(`(() => {
        const pen = document.querySelector('canvas').getContext('2d');
        let boxes = 0;
        pen.fillRect = () => ++boxes;
        const start = performance.now();
        ${code};
        return {boxes, milliseconds: performance.now() - start};
      })()`);
      t.diagnostic(`${action}: ${boxes} boxes in ${milliseconds.toFixed(0)} ms`);
      assert.ok(boxes > 0 && boxes < 7 * 2000, action);
    }
    assert.match(await graph.hover(1, 0.5), /^others, each too narrow to draw\n100.00 s/);
  }));
