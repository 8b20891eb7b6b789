// One call over the Live protocol.
import { showHome } from "./home.js";
import { Lanes } from "./lanes.js";
import { Sound } from "./sound.js";
import { $, extend, line, status } from "./view.js";

const HELP = {
  NotAllowedError: "The microphone is blocked. Allow it from the icon in the address bar, then press Talk again.",
  NotFoundError: "No microphone was found. Plug one in, then press Talk again.",
  NotReadableError: "Another program is using the microphone. Close it, then press Talk again.",
};
const lanes = new Lanes($("lanes"));
const calls = new Map();
let sound, socket, started, reply;

const send = (type, fields) => socket.send(JSON.stringify({ type, ...fields }));
const encode = (samples) => btoa(String.fromCharCode(...new Uint8Array(samples.buffer)));
const decode = (text) => new Int16Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);

const engineEvents = {
  label({ name }) {
    lanes.action(name, 0);
    if (name === "response") reply = null;
    if (name === "interrupt") reply?.classList.add("cut");
  },
  call({ id, name, arguments: values }) {
    lanes.action(name, 1);
    const listed = Object.entries(values).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
    calls.set(id, line("call", `${name}(${listed.join(", ")})`));
  },
  result({ id, ok, output }) {
    extend(calls.get(id), ` ${ok ? "→" : "failed:"} ${JSON.stringify(output)}`);
    calls.delete(id);
  },
};

const serverEvents = {
  "session.started"() {
    started = true;
    $("typed").disabled = false;
    status("Listening. Speak whenever you like, even while it talks.");
  },
  "session.output_audio.delta"({ delta }) {
    const samples = decode(delta);
    lanes.sound("assistant", samples, sound.context.sampleRate, sound.play(samples));
  },
  "session.input_transcript.delta": ({ delta }) => line("user", delta),
  "session.output_transcript.delta"({ delta }) {
    extend(reply ??= line("assistant"), delta);
  },
  "bothways.event": ({ event }) => engineEvents[event.type]?.(event),
  "bothways.state"({ hearing, home }) {
    $("hearing").textContent = hearing;
    showHome(home);
  },
  error: ({ error }) => status(error.message, true),
};

function onSamples(samples) {
  if (!started) return;
  lanes.sound("user", samples, sound.context.sampleRate);
  send("session.input_audio.append", { audio: encode(samples) });
}

async function begin() {
  if (!navigator.mediaDevices) return status("Browsers allow the microphone only on localhost or over HTTPS.", true);
  status("Waiting for the microphone…");
  try {
    sound = await Sound.open(onSamples);
  } catch (error) {
    return status(HELP[error.name] ?? `The microphone failed: ${error.message}`, true);
  }
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  const address = new URL("v1/live/sessions", location.href.replace(/^http/, "ws"));
  socket = new WebSocket(address, key ? ["live", `openai-insecure-api-key.${key}`] : []);
  const format = { type: "audio/pcm", rate: sound.context.sampleRate };
  socket.onopen = () => send("session.start", { session: { model: "bothways", audio: { format }, bothways_events: true } });
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    serverEvents[event.type]?.(event);
  };
  socket.onclose = ({ code }) => {
    if (code !== 1013) status("Cannot reach the server. If it needs a key, add #key=… to this page's address.", true);
    end();
  };
  lanes.frozenAt = null;
  Object.assign($("talk"), { textContent: "Hang up", className: "live" });
}

function end() {
  socket.onclose = socket.onmessage = null;
  socket.close();
  sound.close();
  socket = started = reply = null;
  lanes.frozenAt = performance.now() / 1000;
  $("typed").disabled = true;
  $("hearing").textContent = "";
  Object.assign($("talk"), { textContent: "Talk", className: "" });
}

let opening = false;
$("talk").onclick = async () => {
  if (socket) {
    end();
    status("The call has ended.");
  } else if (!opening) {
    opening = true;
    await begin().finally(() => { opening = false; });
  }
};

$("typing").onsubmit = (submit) => {
  submit.preventDefault();
  const text = $("typed").value.trim();
  if (!text) return;
  send("response.item.create", { item: { type: "message", role: "user", content: [{ type: "input_text", text }] } });
  line("user", text);
  $("typed").value = "";
};
