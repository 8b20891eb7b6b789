// One call over the Live protocol.
import { forgetHome, showHome } from "./home.js";
import { Recording } from "./recording.js";
import { key } from "./settings.js";
import { Sound } from "./sound.js";
import { newTranscript } from "./transcript.js";
import { $, status } from "./view.js";

const SILENT_MS = 5000;
const LOST = "The connection was lost. Press Talk to call again.";
const ENDINGS = {
  server_busy: "The server is busy with other callers. Press Talk to try again in a moment.",
  server_draining: "The server is shutting down. Press Talk to try again in a moment.",
  server_error: "The server failed, and the call has ended. Press Talk to call again.",
};

const encode = (samples) => btoa(String.fromCharCode(...new Uint8Array(samples.buffer)));
const decode = (text) => new Int16Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);

function dial() {
  const address = new URL("v1/live/sessions", location.href.replace(/^http/, "ws"));
  try {
    return new WebSocket(address, key() ? ["live", `openai-insecure-api-key.${key()}`] : []);
  } catch {
    throw new Error("A browser cannot send this key. Give the server one of letters and digits.");
  }
}

// `onChange` is called when the call starts, changes its settings or ends.
export class Call {
  isLive = false;
  isOver = false;
  isPressed = false;

  constructor(lanes, stream, onChange) {
    Object.assign(this, { lanes, stream, onChange });
  }

  // Returns once the server has started the call, and throws if it does not.
  async start(settings) {
    this.sound = await Sound.open(this.stream, (samples) => this.hear(samples));
    if (this.isOver) return this.sound.close();
    this.socket = dial();
    this.socket.onmessage = ({ data }) => this.receive(JSON.parse(data));
    this.socket.onclose = () => this.end(LOST);
    await new Promise((resolve) => { this.socket.onopen = resolve; });
    const audio = { ...settings.audio, format: { type: "audio/pcm", rate: this.sound.rate } };
    const [seed] = crypto.getRandomValues(new Uint32Array(1));
    await this.configure("session.start", { ...settings, model: "bothways", audio, bothways_events: true, bothways_seed: seed });
    Object.assign(this, { recording: new Recording(this.sound.rate), show: newTranscript(this.lanes), isLive: true });
    this.recording.event({ type: "start", seed });
    for (const track of this.stream?.getTracks() ?? []) track.onended = () => this.end("The microphone was lost. Press Talk to call again.");
    forgetHome();
    this.lanes.start();
    this.settle();
  }

  async update(settings) {
    const staysForeign = this.settings.delegation && !settings.delegation;
    this.press(false);
    await this.configure("session.update", { delegation: this.settings.delegation, ...settings });
    this.settle();
    if (staysForeign) status("The server's tools come back with the next call.");
  }

  async configure(type, session) {
    this.send(type, { session, event_id: "settings" });
    await new Promise((resolve, reject) => { this.asked = { resolve, reject }; }).finally(() => { this.asked = null; });
    this.settings = session;
  }

  get hasButton() {
    return this.isLive && Boolean(this.stream) && this.settings.bothways_push_to_talk;
  }

  settle() {
    const open = this.hasButton ? "Hold the button, or Space on it, while you speak." : "Listening. Speak whenever you like, even while it talks.";
    status(this.stream ? open : "The microphone is off, so type. To speak, hang up and press Talk.");
    this.onChange();
  }

  type(text) {
    if (!this.isLive) return;
    this.send("response.item.create", { item: { type: "message", role: "user", content: [{ type: "input_text", text }] } });
    this.note({ type: "typed", text });
  }

  press(isDown) {
    if (!this.hasButton || isDown === this.isPressed) return;
    this.isPressed = isDown;
    this.send(isDown ? "bothways.press" : "bothways.release");
    $("hold").ariaPressed = isDown;
  }

  cancel() {
    if (this.isLive) this.send("bothways.cancel");
  }

  end(problem) {
    if (this.isOver) return;
    Object.assign(this, { isLive: false, isOver: true });
    clearTimeout(this.watchdog);
    this.socket?.close(1000);
    this.sound?.close();
    for (const track of this.stream?.getTracks() ?? []) track.stop();
    this.asked?.reject(new Error(problem ?? "The call has ended."));
    this.lanes.stop();
    $("hearing").textContent = "";
    $("hold").ariaPressed = false;
    status(problem ?? "The call has ended.", Boolean(problem));
    this.onChange();
  }

  send(type, fields) {
    this.socket.send(JSON.stringify({ type, ...fields }));
  }

  note(event) {
    this.recording.event(event);
    this.show(event);
  }

  hear(samples) {
    if (!this.isLive) return;
    if (this.hasButton && !this.isPressed) samples.fill(0);
    this.lanes.sound("user", samples, this.sound.rate);
    this.recording.user(samples);
    this.send("session.input_audio.append", { audio: encode(samples) });
  }

  // The server sends sound even when it is silent, so a pause in its messages means trouble.
  watch() {
    if (this.isStalled) this.settle();
    this.isStalled = false;
    clearTimeout(this.watchdog);
    this.watchdog = setTimeout(() => {
      this.isStalled = true;
      status("The server is not answering. Wait, or hang up and call again.", true);
    }, SILENT_MS);
  }

  answer({ call_id, name }) {
    const tools = this.settings.delegation.responses.tools.map((tool) => ({ ...tool, ...tool?.function }));
    const output = JSON.stringify(tools.find((tool) => tool.name === name)?.result ?? { ok: true });
    this.send("response.item.create", { item: { type: "function_call_output", call_id, output } });
  }

  refused({ code, message, client_event_id: cause }) {
    if (code in ENDINGS) this.end(ENDINGS[code]);
    else if (cause === "settings") this.asked?.reject(new Error(`The settings were refused: ${message}`));
    else status(message, true);
  }

  receive(message) {
    if (this.isOver) return;
    if (this.isLive) this.watch();
    switch (message.type) {
      case "session.started":
      case "session.updated":
        return this.asked?.resolve();
      case "session.output_audio.delta": {
        const samples = decode(message.delta), delay = this.sound.play(samples);
        this.lanes.sound("assistant", samples, this.sound.rate, delay);
        return this.recording.assistant(samples, delay);
      }
      case "bothways.event":
        return this.note(message.event);
      case "bothways.gap":
        return this.note({ type: "gap", seconds: message.seconds });
      case "bothways.state":
        $("hearing").textContent = message.hearing;
        return showHome(message.home);
      case "response.event":
        return message.event.item?.type === "function_call" && this.answer(message.event.item);
      case "info":
        return message.code === "recovered" ? this.settle() : status(`Note: ${message.message}.`, true);
      case "session.closed":
        return this.end("The server ended the call. Press Talk to call again.");
      case "error":
        return this.refused(message.error);
    }
  }
}
