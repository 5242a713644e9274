// Opens a saved page from its file:// address in a stock browser, and uses it as a person would.
import assert from 'node:assert/strict';
import {execSync} from 'node:child_process';
import {pathToFileURL} from 'node:url';
import puppeteer from 'puppeteer-core';

const ROW_HEIGHT = 18;
const PROGRAMS = {chrome: 'chromium || command -v chromium-browser', firefox: 'firefox-esr || command -v firefox'};
export const BROWSERS = Object.keys(PROGRAMS);

export const launch = (browser) =>
  puppeteer.launch({
    browser,
    executablePath: execSync(`command -v ${PROGRAMS[browser]}`, {encoding: 'utf8'}).trim(),
    args: browser === 'chrome' ? ['--disable-gpu', '--no-sandbox'] : [],
    // The temporary directory holds a socket, whose path must be short.
    env: {...process.env, TMPDIR: '/tmp'},
    timeout: 120_000,
  });

class Reader {
  constructor(page) {
    this.page = page;
  }

  // `address` is a file's name without ".html", and may go on with a fragment.
  async open(address) {
    const [name, state] = address.split('#');
    await this.page.goto(pathToFileURL(`${name}.html`).href + (state ? `#${state}` : ''));
    await this.settle();
  }

  async settle() {
    await this.page.waitForFunction(() => document.querySelector('#total')?.textContent, {timeout: 120_000});
    await this.page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
  }

  async back() {
    const here = await this.page.evaluate(() => location.href);
    await this.page.evaluate(() => void setTimeout(() => history.back()));
    await this.page.waitForFunction((left) => location.href !== left, {}, here);
    await this.settle();
  }

  text = (selector) => this.page.$eval(selector, (found) => (found.checkVisibility() ? found.textContent : null));

  async pick(selector, start) {
    const value = await this.page.$eval(selector, ({options}, text) => [...options].find((it) => it.text.startsWith(text)).value, start);
    await this.page.select(selector, value);
  }

  // Each row of the table, as its cells' texts.
  table = () => this.page.$$eval('#functions tbody tr', (rows) => rows.map(({cells}) => [...cells].map((cell) => cell.textContent.trim())));

  // A place in the graph is a row, and a share of the width.
  async point(row, across) {
    const box = await (await this.page.$('#graph')).boundingBox();
    return [Math.round(box.x + across * box.width), Math.round(box.y + (row + 0.5) * ROW_HEIGHT)];
  }

  click = async (row, across) => this.page.mouse.click(...(await this.point(row, across)));
  tap = async (row, across) => this.page.touchscreen.tap(...(await this.point(row, across)));

  async hover(row, across) {
    await this.page.mouse.move(0, 0); // Firefox reports no move to where the mouse already is.
    await this.page.mouse.move(...(await this.point(row, across)));
    await this.settle();
    return this.text('#tooltip');
  }

  color = (row, across) =>
    this.page.$eval('#graph', (canvas, y, x) => canvas.getContext('2d').getImageData(x * canvas.width, y, 1, 1).data.join(), row * ROW_HEIGHT + 2, across);

  // What one redrawing of the graph writes on it.
  labels = () =>
    this.page.evaluate(() => {
      const labels = [];
      document.querySelector('#graph').getContext('2d').fillText = (text) => labels.push(text);
      document.querySelector('#viewport').dispatchEvent(new Event('scroll'));
      return labels;
    });
}

// Fails if the page throws, logs an error, opens a dialog or asks for anything but itself. Firefox's
// own controls ask for a font at a data: address.
export async function withPage(browser, address, use, viewport = {width: 1400, height: 700}) {
  const page = await browser.newPage();
  try {
    const trouble = [];
    page.on('pageerror', (error) => trouble.push(error.message));
    page.on('console', (message) => message.type() === 'error' && trouble.push(message.text()));
    page.on('dialog', (dialog) => trouble.push(dialog.message()));
    page.on('request', (request) => /^data:|^file:[^#]*\.html(#|$)/.test(request.url()) || trouble.push(request.url()));
    await page.setViewport(viewport);
    const reader = new Reader(page);
    await reader.open(address);
    await use(page, reader);
    assert.deepEqual(trouble, []);
  } finally {
    await page.close();
  }
}
