// Draws the flame graph. A node's children are found only when it is wide enough to show them, so
// the work depends on the size of the window rather than of the profile.

/**
 * @typedef {{name: string, file: string, line: number, kind: string, inlined: boolean}} Site
 * @typedef {{name: string, isBytes: boolean, isDefault: boolean}} Metric
 * @typedef {{stacks: number[], weights: number[]}} Weights In nanoseconds or bytes.
 * @typedef {{name: string, process: string, byMetric: Weights[]}} Thread
 *     Its process is empty unless the profile is of several.
 * @typedef {object} ProfileData
 * @property {string} program
 * @property {Metric[]} metrics
 * @property {number[]} callers By stack: a lower index, or -1 at a root.
 * @property {number[]} lines By stack: the line of its leaf, or 0.
 * @property {number[]} siteOfStack
 * @property {Site[]} sites
 * @property {Thread[]} threads
 *
 * @typedef {object} TreeNode The stacks that share a path of sites.
 * @property {TreeNode | null} parent
 * @property {number} site An index, ROOT or TOO_NARROW.
 * @property {number} total
 * @property {[stack: number, weight: number][]} members
 * @property {TreeNode[]} [children]
 *
 * @typedef {{node: TreeNode, x: number, width: number}} Box
 */

const ROOT = -1;
const TOO_NARROW = -2; // Stands for all of a node's children that are too narrow to draw.
const ROW_HEIGHT = 18;
const NARROWEST_BOX = 0.5;
/** @type {Record<string, string>} */
const COLORS = {
  native: '#9ec3e6',
  interpreted: '#f4a582',
  baseline: '#f5d96b',
  optimized: '#8fd18a',
  jit: '#7fd6cf',
  stub: '#c9b6e4',
  note: '#cfcfcf',
};
const MATCH_COLOR = '#ff7ad9';

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function element(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @type {ProfileData} */
const profile = JSON.parse(element('#profile', HTMLElement).textContent ?? '');
const viewport = element('main', HTMLElement);
const canvas = element('canvas', HTMLCanvasElement);
const tooltip = element('#tooltip', HTMLElement);
const search = element('#search', HTMLInputElement);
const metrics = element('#metrics', HTMLSelectElement);
const threads = element('#threads', HTMLSelectElement);
const inverted = element('#inverted', HTMLInputElement);
const reset = element('#reset', HTMLButtonElement);

/** @type {Map<number, number[]>} */
const calleesOfStack = new Map();
profile.callers.forEach((caller, stack) => {
  const callees = calleesOfStack.get(caller);
  if (callees) callees.push(stack);
  else calleesOfStack.set(caller, [stack]);
});

/** The call tree of some threads, from the roots or from the leaves. */
class Tree {
  /**
   * @param {Weights[]} shown
   * @param {boolean} fromLeaves
   */
  constructor(shown, fromLeaves) {
    this.fromLeaves = fromLeaves;
    this.self = new Float64Array(profile.callers.length);
    for (const {stacks, weights} of shown) {
      stacks.forEach((stack, i) => (this.self[stack] += weights[i]));
    }
    this.totals = this.self.slice();
    for (let stack = this.totals.length - 1; stack >= 0; --stack) {
      if (profile.callers[stack] >= 0) this.totals[profile.callers[stack]] += this.totals[stack];
    }
    const total = this.self.reduce((sum, weight) => sum + weight, 0);
    /** @type {TreeNode} */
    this.root = {parent: null, site: ROOT, total, members: [[-1, total]]};
  }

  /**
   * @param {TreeNode} node
   * @returns {TreeNode[]} Widest first.
   */
  childrenOf(node) {
    if (node.children) return node.children;
    /** @type {Map<number, TreeNode>} */
    const bySite = new Map();
    /** @type {(stack: number, weight: number) => void} */
    const add = (stack, weight) => {
      if (stack < 0 || weight === 0) return;
      const site = profile.siteOfStack[stack];
      const child = bySite.get(site) ?? {parent: node, site, total: 0, members: []};
      bySite.set(site, child);
      child.total += weight;
      child.members.push([stack, weight]);
    };
    for (const [stack, weight] of node.members) {
      if (!this.fromLeaves) calleesOfStack.get(stack)?.forEach((callee) => add(callee, this.totals[callee]));
      else if (stack >= 0) add(profile.callers[stack], weight);
      else this.self.forEach((self, leaf) => add(leaf, self));
    }
    node.children = [...bySite.values()].sort((a, b) => b.total - a.total);
    return node.children;
  }

  /**
   * @param {boolean[]} matches By site.
   * @returns {number} The weight of the stacks that have a match anywhere.
   */
  weightMatching(matches) {
    const hasMatch = new Uint8Array(this.self.length);
    let weight = 0;
    profile.callers.forEach((caller, stack) => {
      if (!matches[profile.siteOfStack[stack]] && !hasMatch[caller]) return;
      hasMatch[stack] = 1;
      weight += this.self[stack];
    });
    return weight;
  }
}

let tree = new Tree([], false);
let zoomed = tree.root;
/** @type {Box[][]} */
let rows = [];
/** @type {boolean[]} */
let matches = [];

/** @type {(weight: number) => string} */
const asTime = (weight) => (weight >= 1e10 ? `${(weight / 1e9).toFixed(2)} s` : `${(weight / 1e6).toFixed(1)} ms`);
/** @type {(weight: number) => string} */
const asBytes = (weight) => {
  const power = Math.min(Math.floor(Math.log2(Math.max(weight, 1)) / 10), 4);
  return power === 0 ? `${weight} B` : `${(weight / 1024 ** power).toFixed(1)} ${'KMGT'[power - 1]}iB`;
};
/** @type {(weight: number) => string} */
const asAmount = (weight) => (profile.metrics[metrics.selectedIndex].isBytes ? asBytes(weight) : asTime(weight));
/** @type {(weight: number) => string} */
const asShare = (weight) => `${((100 * weight) / (tree.root.total || 1)).toFixed(1)}%`;

/** @type {(node: TreeNode) => string} */
const nameOfGroup = (node) => (node.site === ROOT ? 'all' : 'others, each too narrow to draw');
/** @type {(name: string) => string} */
const withoutScopeAndParameters = (name) => /(?:^|::)(~?\w+)[(<]/.exec(name.slice(0, 500))?.[1] ?? name;

/** @returns {void} */
function rebuild() {
  const shown = profile.threads.filter((thread, i) =>
    ['all', String(i), `process ${thread.process}`].includes(threads.value));
  tree = new Tree(shown.map((thread) => thread.byMetric[metrics.selectedIndex]), inverted.checked);
  element('#total', HTMLElement).textContent =
    tree.root.total > 0 ? `${asAmount(tree.root.total)} of ${metrics.value}` : 'No samples';
  findMatches();
  viewport.scrollTop = 0;
  zoomTo(tree.root);
}

/** @returns {void} */
function findMatches() {
  const text = search.value.toLowerCase();
  matches = text ? profile.sites.map((site) => `${site.name}\n${site.file}`.toLowerCase().includes(text)) : [];
  element('#matched', HTMLElement).textContent = text ? `Matched ${asShare(tree.weightMatching(matches))}` : '';
}

/**
 * @param {TreeNode} target
 * @returns {void}
 */
function zoomTo(target) {
  zoomed = target;
  reset.disabled = target === tree.root;
  const width = viewport.clientWidth;
  rows = [];
  for (let /** @type {TreeNode | null} */ node = target; node; node = node.parent) rows.push([{node, x: 0, width}]);
  rows.reverse();
  for (let row = rows[rows.length - 1]; row.length > 0; rows.push(row)) {
    row = row.flatMap((box) => boxesUnder(box, width / target.total));
  }
  element('#rows', HTMLElement).style.height = `${Math.max(rows.length * ROW_HEIGHT, viewport.clientHeight)}px`;
  draw();
}

/**
 * @param {Box} parent
 * @param {number} scale Pixels for each unit of weight.
 * @returns {Box[]}
 */
function boxesUnder(parent, scale) {
  /** @type {Box[]} */
  const boxes = [];
  let x = parent.x;
  /** @type {TreeNode} */
  const rest = {parent: parent.node, site: TOO_NARROW, total: 0, members: []};
  for (const node of tree.childrenOf(parent.node)) {
    const width = node.total * scale;
    if (width < NARROWEST_BOX) {
      rest.total += node.total;
    } else {
      boxes.push({node, x, width});
      x += width;
    }
  }
  if (rest.total * scale >= NARROWEST_BOX) boxes.push({node: rest, x, width: rest.total * scale});
  return boxes;
}

/** @returns {void} */
function draw() {
  const {clientWidth, clientHeight, scrollTop} = viewport;
  canvas.width = clientWidth * devicePixelRatio;
  canvas.height = clientHeight * devicePixelRatio;
  canvas.style.width = `${clientWidth}px`;
  const pen = canvas.getContext('2d');
  if (!pen) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = '12px ui-monospace, monospace';
  pen.textBaseline = 'middle';
  const letterWidth = pen.measureText('m').width;

  const first = Math.floor(scrollTop / ROW_HEIGHT);
  rows.slice(first, first + clientHeight / ROW_HEIGHT + 2).forEach((row, i) => {
    const y = (first + i) * ROW_HEIGHT - scrollTop;
    for (const {node, x, width} of row) {
      const site = profile.sites[node.site] ?? {name: nameOfGroup(node), kind: 'note', inlined: false};
      pen.fillStyle = matches[node.site] ? MATCH_COLOR : COLORS[site.kind];
      pen.fillRect(x, y, width > 2 ? width - 1 : width, ROW_HEIGHT - 1);
      if (site.inlined) {
        pen.fillStyle = '#fff7';
        pen.fillRect(x, y, width > 2 ? width - 1 : width, ROW_HEIGHT - 1);
      }
      const room = Math.floor((width - 6) / letterWidth);
      if (room < 3) continue;
      pen.fillStyle = '#111';
      const name = site.name.length > room && site.kind === 'native' ? withoutScopeAndParameters(site.name) : site.name;
      const label = name.length > room ? `${name.slice(0, room - 1)}…` : name;
      pen.fillText(label, x + 3, y + ROW_HEIGHT / 2, width - 6);
    }
  });
}

/**
 * @param {MouseEvent} event
 * @returns {TreeNode | undefined}
 */
function nodeAt(event) {
  const row = rows[Math.floor((event.offsetY + viewport.scrollTop) / ROW_HEIGHT)];
  return row?.find(({x, width}) => x <= event.offsetX && event.offsetX < x + width)?.node;
}

/**
 * @param {TreeNode} node
 * @returns {string}
 */
function describe(node) {
  const amount = `${asAmount(node.total)} (${asShare(node.total)})`;
  if (node.site < 0) return `${nameOfGroup(node)}\n${amount}`;
  const site = profile.sites[node.site];
  /** @type {Map<number, number>} */
  const byLine = new Map();
  let self = 0;
  for (const [stack, weight] of node.members) {
    const line = profile.lines[stack] || site.line;
    byLine.set(line, (byLine.get(line) ?? 0) + weight);
    self += tree.self[stack];
  }
  const [hottestLine] = [...byLine].reduce((a, b) => (b[1] > a[1] ? b : a));
  return [
    site.name.length > 1000 ? `${site.name.slice(0, 1000)}…` : site.name,
    site.file && (hottestLine ? `${site.file}:${hottestLine}` : site.file),
    site.kind !== 'note' && (site.inlined ? `${site.kind}, inlined` : site.kind),
    tree.fromLeaves ? amount : `${amount}, self ${asAmount(self)}`,
  ]
    .filter(Boolean)
    .join('\n');
}

/**
 * @param {MouseEvent} event
 * @returns {void}
 */
function showTooltip(event) {
  const node = nodeAt(event);
  tooltip.hidden = !node;
  canvas.style.cursor = node ? 'pointer' : '';
  if (!node) return;
  tooltip.textContent = describe(node);
  tooltip.style.left = '0';
  const {offsetWidth, offsetHeight} = tooltip;
  const fitsBelow = event.clientY + 16 + offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - offsetWidth - 4))}px`;
  tooltip.style.top = `${fitsBelow ? event.clientY + 16 : event.clientY - 8 - offsetHeight}px`;
}

document.title = `${profile.program}: flame graph`;
element('#program', HTMLElement).textContent = profile.program;
for (const {name, isDefault} of profile.metrics) metrics.add(new Option(name, name, isDefault, isDefault));
metrics.hidden = profile.metrics.length === 1;
/** @type {Map<string, HTMLElement>} Where the options for each process's threads go. */
const groups = new Map([['', threads]]);
profile.threads.forEach((thread, i) => {
  if (thread.byMetric.every(({stacks}) => stacks.length === 0)) return;
  if (!groups.has(thread.process)) {
    const group = threads.appendChild(document.createElement('optgroup'));
    group.label = thread.process;
    group.append(new Option(`All of ${thread.process}`, `process ${thread.process}`));
    groups.set(thread.process, group);
  }
  groups.get(thread.process)?.append(new Option(thread.name.slice(0, 100), String(i)));
});
for (const [kind, color] of Object.entries(COLORS)) {
  const swatch = element('#legend', HTMLElement).appendChild(document.createElement('span'));
  swatch.textContent = kind;
  swatch.style.background = color;
}
element('#legend', HTMLElement).append(' Paler boxes are inlined.');

metrics.addEventListener('change', rebuild);
threads.addEventListener('change', rebuild);
inverted.addEventListener('change', rebuild);
search.addEventListener('input', () => {
  findMatches();
  draw();
});
reset.addEventListener('click', () => zoomTo(tree.root));
viewport.addEventListener('scroll', draw);
canvas.addEventListener('click', (event) => {
  const node = nodeAt(event);
  if (node && node.site !== TOO_NARROW) zoomTo(node);
});
canvas.addEventListener('mousemove', showTooltip);
canvas.addEventListener('mouseleave', () => (tooltip.hidden = true));
document.addEventListener('keydown', (event) => {
  if (event.key === 'Escape') zoomTo(tree.root);
  if (event.key === '/' && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
rebuild();
new ResizeObserver(() => zoomTo(zoomed)).observe(viewport);
