// What the engine's events look like, in the transcript and the lanes.
import { $, annotate, extend, line } from "./view.js";

const inSeconds = (seconds) => `${seconds.toFixed(2)} s`;
const listed = (values) => Object.entries(values).map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join(", ");

export function newTranscript(lanes) {
  const calls = new Map(), gaps = [];
  let reply;
  const spoken = () => (reply ??= line("assistant"));
  const shows = {
    heard: ({ text }) => line("user", text),
    typed: ({ text }) => line("user", text),
    overheard: ({ text }) => line("aside", `overheard: ${text}`),
    said: ({ text }) => extend(spoken(), ` ${text}`),
    label: ({ name }) => lanes.action(name),
    reply({ status }) {
      if (status === "interrupted" || status === "cancelled") reply?.classList.add("cut");
      if (status === "started") reply = null;
    },
    gap({ seconds }) {
      const sorted = [...gaps, seconds].sort((a, b) => a - b), half = gaps.length / 2;
      gaps.push(seconds);
      lanes.gap(seconds);
      annotate(spoken(), inSeconds(seconds));
      $("gaps").textContent = `Median gap ${inSeconds((sorted[Math.floor(half)] + sorted[Math.ceil(half)]) / 2)}`;
    },
    call({ id, name, arguments: values }) {
      lanes.action(name, true);
      calls.set(id, line("call", `${name}(${listed(values)})`));
    },
    held: ({ name, arguments: values }) => annotate(line("call", `${name}(${listed(values)})`), "waits for a yes"),
    delegation: ({ status }) => status === "asked" && lanes.action("back end", true),
    result({ id, ok, output }) {
      annotate(calls.get(id), ` ${ok ? "→" : "failed:"} ${JSON.stringify(output)}`);
      calls.delete(id);
    },
  };
  $("log").replaceChildren();
  $("gaps").textContent = "";
  return (event) => shows[event.type]?.(event);
}
