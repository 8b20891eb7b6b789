// The three channels, scrolling by.
const LANES = { user: "you", assistant: "bothways", action: "actions" };
const KEPT_S = 20, BAR_S = 0.04, REDRAW_MS = 50;
const LEFT = 86, RIGHT = 12;
const now = () => performance.now() / 1000;

export class Lanes {
  marks = [];
  frozenAt = 0;

  constructor(canvas) {
    this.canvas = canvas;
    new ResizeObserver(() => this.draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
  }

  start() {
    Object.assign(this, { marks: [], frozenAt: null, timer: setInterval(() => this.draw(), REDRAW_MS) });
  }

  stop() {
    clearInterval(this.timer);
    this.frozenAt ??= now();
    this.draw();
  }

  sound(lane, samples, rate, delay = 0) {
    const step = Math.round(rate * BAR_S);
    for (let start = 0; start < samples.length; start += step) {
      const peak = samples.subarray(start, start + step).reduce((most, sample) => Math.max(most, sample), 0);
      if (peak > 100) this.marks.push({ kind: "bar", lane, t: now() + delay + start / rate, level: Math.sqrt(peak / 32768) });
    }
    while (this.marks[0]?.t < now() - KEPT_S) this.marks.shift();
  }

  action(text, isCall = false) {
    this.marks.push({ kind: "tag", lane: "action", t: now(), text, isCall });
  }

  gap(seconds) {
    this.marks.push({ kind: "gap", lane: "assistant", t: now(), seconds });
  }

  draw() {
    const { canvas } = this, { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d"), style = getComputedStyle(canvas), colour = (name) => style.getPropertyValue(`--${name}`);
    const end = this.frozenAt ?? now(), pixelsPerS = width < 600 ? 45 : 70, reach = height / 7;
    const middle = (lane) => (Object.keys(LANES).indexOf(lane) + 0.55) * height / 3.1;
    const across = (t) => width - RIGHT - (end - t) * pixelsPerS;
    const taken = [-Infinity, -Infinity];
    const painters = {
      bar({ level }, x, y) {
        pen.fillRect(x, y - level * reach, pixelsPerS * BAR_S * 0.75, 2 * level * reach);
      },
      tag({ text, isCall }, at, y) {
        const x = Math.max(at, taken[+isCall]), top = isCall ? y + 1 : y - 19, length = pen.measureText(text).width + 14;
        taken[+isCall] = x + length + 3;
        pen.beginPath();
        pen.roundRect(x, top, length, 18, [0, 9, 9, 9]);
        pen.globalAlpha = isCall ? 1 : 0.14;
        pen.fill();
        pen.globalAlpha = 1;
        if (isCall) pen.fillStyle = colour("card");
        pen.fillText(text, x + 7, top + 10);
      },
      gap({ seconds }, x, y) {
        const text = `gap ${seconds.toFixed(2)} s`, length = seconds * pixelsPerS, top = middle("user");
        pen.globalAlpha = 0.12;
        pen.fillRect(x - length, top, length, y - top);
        pen.globalAlpha = 1;
        pen.fillText(text, x - length + 4, top - 10);
      },
    };
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "600 11px system-ui, sans-serif", textBaseline: "middle" });
    for (const [lane, name] of Object.entries(LANES)) {
      pen.fillStyle = colour(lane);
      pen.fillText(name, 14, middle(lane));
      pen.fillStyle = colour("line");
      pen.fillRect(LEFT, middle(lane) - 0.5, width - LEFT - RIGHT, 1);
    }
    pen.rect(LEFT, 0, width, height);
    pen.clip();
    const colours = Object.fromEntries(Object.keys(LANES).map((lane) => [lane, colour(lane)]));
    for (const mark of this.marks.filter(({ t }) => t <= end)) {
      pen.fillStyle = colours[mark.lane];
      painters[mark.kind](mark, across(mark.t), middle(mark.lane));
    }
  }
}
