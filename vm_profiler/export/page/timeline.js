// Shows the weight over time, and picks a stretch of it.
import {profile} from './data.js';
import {element, penOf} from './dom.js';
import {change, DEFAULTS, state} from './state.js';

export class Timeline {
  canvas = element('#timeline', HTMLCanvasElement);
  fields = {from: element('#from', HTMLInputElement), to: element('#to', HTMLInputElement)};
  /** @type {Float64Array} */
  weights = new Float64Array();
  /** The step at which a drag began. @type {number | null} */
  anchor = null;

  constructor() {
    const {canvas, fields} = this;
    element('#stretch', HTMLElement).hidden = profile.stepCount < 2;
    canvas.addEventListener('pointerdown', (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.anchor = this.stepAt(event);
    });
    canvas.addEventListener('pointermove', (event) => this.anchor !== null && this.draw(this.draggedTo(event)));
    canvas.addEventListener('pointerup', (event) => {
      if (this.anchor !== null) change(this.draggedTo(event));
      this.anchor = null;
    });
    for (const field of Object.values(fields)) {
      field.step = String(profile.step / 1e9);
      field.addEventListener('change', () => this.readFields());
    }
    element('#whole', HTMLElement).addEventListener('click', () => change({from: DEFAULTS.from, to: DEFAULTS.to}));
  }

  /** @type {(event: PointerEvent) => number} */
  stepAt({offsetX}) {
    return Math.max(0, Math.min(Math.floor((offsetX / this.canvas.clientWidth) * profile.stepCount), profile.stepCount - 1));
  }

  /** @type {(event: PointerEvent) => {from: number, to: number}} */
  draggedTo(event) {
    const ends = [this.anchor ?? 0, this.stepAt(event)];
    return {from: Math.min(...ends), to: Math.max(...ends) + 1};
  }

  /** @returns {void} */
  readFields() {
    const [from, to] = Object.values(this.fields).map(({valueAsNumber}) => Math.round((valueAsNumber * 1e9) / profile.step));
    const first = Math.max(0, Math.min(from || 0, profile.stepCount - 1));
    change({from: first, to: Math.max(first + 1, Math.min(to || profile.stepCount, profile.stepCount))});
  }

  /** @type {(weights: Float64Array) => void} */
  show(weights) {
    this.weights = weights;
    this.fields.from.value = String((state.from * profile.step) / 1e9);
    this.fields.to.value = String((state.to * profile.step) / 1e9);
    element('#whole', HTMLButtonElement).disabled = state.from === DEFAULTS.from && state.to === DEFAULTS.to;
    this.draw(state);
  }

  /** @type {(stretch: {from: number, to: number}) => void} */
  draw({from, to}) {
    const {clientWidth, clientHeight} = this.canvas;
    const pen = penOf(this.canvas, clientWidth, clientHeight);
    const width = clientWidth / profile.stepCount;
    const most = Math.max(...this.weights, 1);
    this.weights.forEach((weight, step) => {
      const height = 1 + (weight / most) * (clientHeight - 1);
      pen.fillStyle = from <= step && step < to ? '#5b9bd5' : '#8885';
      pen.fillRect(step * width, clientHeight - height, Math.max(width - 1, 1), height);
    });
  }
}
