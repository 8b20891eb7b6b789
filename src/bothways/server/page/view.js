// The transcript and the home. Everything that comes from a call is set as text, never as markup.
export const $ = (id) => document.getElementById(id);

function element(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

export function status(text, isProblem = false) {
  Object.assign($("status"), { textContent: text, className: isProblem ? "problem" : "" });
}

export function line(kind, text = "") {
  const item = $("log").appendChild(element("li", "", kind));
  if ($("log").children.length > 500) $("log").firstElementChild.remove();
  extend(item, text);
  return item;
}

export function extend(item, text) {
  item.textContent += text;
  $("log").scrollTop = $("log").scrollHeight;
}

export function showHome(home) {
  $("home").hidden = !home;
  if (!home) return;
  $("lights").replaceChildren(...Object.entries(home.lights).map(([room, { on, brightness, color }]) => {
    const item = element("li", room, on ? "on" : "");
    item.style.setProperty("--glow", color === "white" ? "gold" : color);
    item.append(element("small", on ? `${color}, ${brightness}%` : "off"));
    return item;
  }));
  const { timer_seconds: left, music } = home;
  const devices = {
    Thermostat: `${home.degrees}°`,
    Timer: left ? `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}` : "none",
    Music: music.playing ? `${music.query}, track ${music.track}` : "off",
    Volume: `${music.volume}%`,
    Shopping: home.shopping_list.join(", ") || "empty",
  };
  $("devices").replaceChildren(...Object.entries(devices).flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
}
