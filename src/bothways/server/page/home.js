// The simulated home and car, as tiles. A tile that a call changes lights up and scrolls into view.
import { $, element } from "./view.js";

const LEVELS = ["off", "low", "medium", "high"];
const POSITIONS = { slide: ["back", "forward"], height: ["down", "up"], recline: ["upright", "recline"] };

const each = (things, describe) => Object.entries(things).map(([name, value]) => describe(name, value));
const joined = (parts, otherwise) => parts.filter(Boolean).join(", ") || otherwise;
const howOpen = (percent) => ({ 0: "closed", 100: "open" })[percent] ?? `${percent}% open`;

const toggle = (name, on) => ({ name, text: on ? "on" : "off", on });
const mode = (name, text, idle = "off") => ({ name, text, on: text !== idle });
const opening = (name, percent) => mode(name, howOpen(percent), "closed");
const list = (name, parts, otherwise) => ({ ...mode(name, joined(parts, otherwise), otherwise), wide: true });
const lock = (name, locked) => ({ name, text: locked ? "locked" : "unlocked", on: !locked, glow: "tomato" });

function room(name, { on, brightness, color }, blinds) {
  const text = joined([on ? `${color}, ${brightness}%` : "off", blinds < 100 && `blinds ${howOpen(blinds)}`]);
  return { name, text, on, glow: color === "white" ? "gold" : color, shade: 100 - blinds };
}

function seat(name, { heating, cooling, ...position }) {
  const moves = each(position, (axis, steps) => steps && `${POSITIONS[axis][+(steps > 0)]} ${Math.abs(steps)}`);
  const text = joined([heating && `heat ${LEVELS[heating]}`, cooling && `cool ${LEVELS[cooling]}`, ...moves], "off");
  return { name: `${name} seat`, text, on: heating + cooling > 0, glow: heating ? "darkorange" : "deepskyblue" };
}

function timer(left) {
  const text = left ? `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}` : "none";
  return { ...mode("timer", text, "none"), ticks: true };
}

function groups({ air, music, route, locked: { car, ...doors }, ...home }) {
  return {
    rooms: each(home.lights, (name, light) => room(name, light, home.blinds[name])),
    house: [
      ...each(doors, (name, locked) => lock(`${name} door`, locked)),
      { name: "thermostat", text: `${home.degrees}°` },
    ],
    car: [
      ...each(home.windows, (name, percent) => opening(`${name} window`, percent)),
      opening("sunroof", home.sunroof),
      mode("trunk", home.trunk, "closed"),
      mode("fan", air.fan ? `speed ${air.fan}` : "off"),
      toggle("AC", air.ac),
      toggle("recirculation", air.recirculation),
      mode("defrost", joined(each(air.defrost, (pane, on) => on && pane), "off")),
      mode("wipers", home.wipers),
      mode("headlights", home.headlights),
      ...each(home.seats, seat),
      lock("doors", car),
      { name: "fuel", text: `${home.fuel.percent}%, ${home.fuel.range}` },
      { name: "tires, PSI", text: Object.values(home.tires).join(" ") },
    ],
    anywhere: [
      list("route", route ? [route.destination, ...route.stops.map((stop) => `via ${stop}`), `${route.minutes} min`] : [], "none"),
      list("music", music.playing ? [music.query, `track ${music.track}`] : [], "off"),
      { name: "volume", text: `${music.volume}%` },
      timer(home.timer_seconds),
      mode("alarm", home.alarm ?? "none", "none"),
      list("reminders", home.reminders.map(({ task, time }) => (time ? `${task} at ${time}` : task)), "none"),
      list("shopping", home.shopping_list, "empty"),
    ],
  };
}

function newTile(name, wide) {
  const tile = element("li", name, wide ? "wide" : "");
  tile.append(element("b", ""));
  tile.dataset.name = name;
  tile.style.setProperty("--area", name.replace(/\W+/g, "-"));
  return tile;
}

function show(parent, index, { name, text, on = false, wide = false, ticks = false, glow = "", shade = 0 }) {
  const isNew = !parent.children[index];
  const tile = parent.children[index] ?? parent.appendChild(newTile(name, wide));
  if (tile.lastChild.textContent === text) return;
  const isNews = !isNew && !(ticks && on && tile.classList.contains("on"));
  tile.lastChild.textContent = text;
  tile.classList.toggle("on", on);
  tile.style.setProperty("--glow", glow);
  tile.style.setProperty("--shade", `${shade}%`);
  if (!isNews) return;
  tile.animate({ outlineColor: [getComputedStyle(tile).getPropertyValue("--action"), "transparent"] }, { duration: 2000, easing: "ease-in" });
  tile.scrollIntoView({ block: "nearest" });
}

export function forgetHome() {
  for (const tiles of $("home").querySelectorAll("ul")) tiles.replaceChildren();
}

export function showHome(home) {
  $("home").hidden = !home;
  if (home) each(groups(home), (id, tiles) => tiles.forEach((tile, index) => show($(id), index, tile)));
}
