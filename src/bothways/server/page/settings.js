// The settings dialog. It keeps only what the server has accepted, or what no call has tried yet.
import { $ } from "./view.js";

const MOST_NAMED = 12;
const form = $("choices"), fields = form.elements;
const read = () => Object.fromEntries(new FormData(form));
let kept = read(), offered = "";

export const key = () => new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");

function showTools() {
  $("own").hidden = fields.tools.value !== "own";
  $("offered").textContent = fields.tools.value === "server" ? offered : "";
}

// Throws a message for the user if the server cannot be used.
export async function askServer() {
  const response = await fetch("v1/settings", { headers: key() ? { Authorization: `Bearer ${encodeURI(key())}` } : {} }).catch(() => null);
  if (response?.status === 403) throw new Error("This server needs its key. Add #key=… to this page's address, and press Talk.");
  if (!response?.ok) throw new Error("Cannot reach the server. Check that it is running, and press Talk.");
  const { voices, tools } = await response.json();
  if (!fields.voice.length) fields.voice.append(...voices.map((name) => new Option(name, name)));
  fields.voice.disabled = !voices.length;
  const names = tools?.slice(0, MOST_NAMED).join(", ") + (tools?.length > MOST_NAMED ? ` and ${tools.length - MOST_NAMED} more` : "");
  offered = `The server's tools: ${tools ? names || "none" : "a simulated home and car"}.`;
  if (tools) $("hint")?.replaceChildren("Ask it anything. Settings lists its tools.");
  showTools();
}

function ownTools(text) {
  let tools;
  try {
    tools = JSON.parse(text);
  } catch (error) {
    throw new Error(`The tools are not valid JSON: ${error.message}`);
  }
  if (!Array.isArray(tools) || !tools.length) throw new Error("The tools must be a list with at least one tool in it.");
  return tools;
}

// The settings as the Live protocol has them.
export function session({ voice, eagerness, instructions, turns, tools, own } = kept) {
  const responses = { tools: tools === "own" ? ownTools(own) : [], tool_choice: tools === "own" ? "auto" : "none" };
  return {
    instructions,
    speech_eagerness: eagerness,
    audio: { output: { voice } },
    bothways_push_to_talk: turns === "button",
    ...(tools !== "server" && { delegation: { type: "responses", responses } }),
  };
}

// `apply` is given the new settings, and throws if they are refused.
export function onSettings(apply) {
  form.onsubmit = async (submit) => {
    submit.preventDefault();
    const chosen = read();
    try {
      await apply(session(chosen));
      kept = chosen;
      $("settings").close();
    } catch (error) {
      $("refusal").textContent = error.message;
    }
  };
}

fields.tools.onchange = showTools;
$("close-settings").onclick = () => $("settings").close();
$("open-settings").onclick = () => {
  for (const [name, value] of Object.entries(kept)) fields[name].value = value;
  $("refusal").textContent = "";
  showTools();
  $("settings").showModal();
};
