// The three channels, scrolling by.
const LANES = { user: "you", assistant: "bothways", action: "actions" };
const PIXELS_PER_S = 70;
const LEFT = 84;

export class Lanes {
  marks = [];
  frozenAt = null;

  constructor(canvas) {
    this.canvas = canvas;
    requestAnimationFrame(() => this.draw());
  }

  sound(lane, samples, rate, delay = 0) {
    const step = Math.round(rate / 25);
    for (let start = 0; start < samples.length; start += step) {
      const peak = samples.subarray(start, start + step).reduce((most, sample) => Math.max(most, sample), 0);
      this.marks.push({ lane, t: performance.now() / 1000 + delay + start / rate, level: Math.sqrt(peak / 32768) });
    }
    while (this.marks[0]?.t < performance.now() / 1000 - 20) this.marks.shift();
  }

  action(text, row) {
    this.marks.push({ lane: "action", t: performance.now() / 1000, text, row });
  }

  draw() {
    const { canvas } = this, { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d"), style = getComputedStyle(canvas);
    const now = this.frozenAt ?? performance.now() / 1000;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui";
    pen.textBaseline = "middle";
    Object.entries(LANES).forEach(([lane, name], index) => {
      const y = (index + 0.5) * height / 3;
      pen.fillStyle = style.getPropertyValue(`--${lane}`);
      pen.fillText(name, 14, y);
      for (const mark of this.marks) {
        const x = width - 12 - (now - mark.t) * PIXELS_PER_S;
        if (mark.lane !== lane || x < LEFT || mark.t > now) continue;
        const reach = mark.text ? 6 : 0.5 + mark.level * height / 7, middle = mark.text ? y - 8 + 16 * mark.row : y;
        pen.fillRect(x, middle - reach, 2, 2 * reach);
        if (mark.text) pen.fillText(mark.text, x + 5, middle);
      }
    });
    setTimeout(() => requestAnimationFrame(() => this.draw()), 50);
  }
}
