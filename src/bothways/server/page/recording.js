// A call as `bothways reply` would write it, on the microphone's clock. It stays in this tab until it is saved.
export const LONGEST_MINUTES = 30;
const ASSISTANT = 0, USER = 1;

function header(frames, rate) {
  const text = (letters) => new TextEncoder().encode(letters), bytes = 4 * frames;
  const format = [Uint32Array.of(16), Uint16Array.of(1, 2), Uint32Array.of(rate, 4 * rate), Uint16Array.of(4, 16)];
  return [text("RIFF"), Uint32Array.of(36 + bytes), text("WAVEfmt "), ...format, text("data"), Uint32Array.of(bytes)];
}

export class Recording {
  name = `call-${new Date().toLocaleString("sv").replace(/\D+/g, "-")}`;
  seconds = [];
  events = [];
  frames = 0;
  soundedUntil = 0;

  constructor(rate) {
    this.rate = rate;
  }

  get isFull() {
    return this.frames >= LONGEST_MINUTES * 60 * this.rate;
  }

  user(samples) {
    if (this.isFull) return;
    this.write(USER, this.frames, samples);
    this.frames += samples.length;
  }

  // The two clocks are compared only to within a few packets, so a piece that is about on time joins the last.
  assistant(samples, delay) {
    if (this.isFull || !samples.some(Boolean)) return;
    const due = this.frames + Math.round(delay * this.rate);
    const at = due - this.soundedUntil < 0.1 * this.rate ? this.soundedUntil : due;
    this.write(ASSISTANT, at, samples);
    this.soundedUntil = at + samples.length;
  }

  // The model's clock skips audio that it drops, so each event is moved to when it arrived.
  event(event) {
    const now = this.frames / this.rate, moved = { t: now, ...event }, shift = now - moved.t;
    for (const key of ["t", "start", "end"]) if (key in moved) moved[key] = +Math.max(0, moved[key] + shift).toFixed(3);
    if (!this.isFull) this.events.push(moved);
  }

  write(channel, at, samples) {
    const { rate, seconds } = this;
    samples.forEach((sample, index) => {
      const frame = at + index;
      (seconds[Math.floor(frame / rate)] ??= new Int16Array(2 * rate))[2 * (frame % rate) + channel] = sample;
    });
  }

  saveSound() {
    this.save("wav", new Blob([...header(this.frames, this.rate), ...this.seconds]).slice(0, 44 + 4 * this.frames, "audio/wav"));
  }

  saveEvents() {
    this.save("jsonl", new Blob(this.events.map((event) => `${JSON.stringify(event)}\n`), { type: "application/jsonl" }));
  }

  save(suffix, blob) {
    const href = URL.createObjectURL(blob);
    Object.assign(document.createElement("a"), { href, download: `${this.name}.${suffix}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
