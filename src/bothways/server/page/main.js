// The page's controls.
import { Call } from "./call.js";
import { Lanes } from "./lanes.js";
import { LONGEST_MINUTES } from "./recording.js";
import { askServer, onSettings, session } from "./settings.js";
import { microphone } from "./sound.js";
import { $, status } from "./view.js";

const lanes = new Lanes($("lanes"));
let call, recording, isOpening = false;

const isOn = () => Boolean(call) && !call.isOver;

function showControls() {
  const hadButton = !$("hold").hidden;
  recording = call.recording ?? recording;
  $("talk").textContent = isOn() ? "Hang up" : "Talk";
  $("talk").classList.toggle("live", isOn());
  $("save-sound").disabled = $("save-events").disabled = !recording;
  $("hold").hidden = !call.hasButton;
  if (call.hasButton !== hadButton) $(hadButton ? "talk" : "hold").focus();
}

async function begin(withMicrophone) {
  if (isOpening) return;
  isOpening = true;
  try {
    if (!isSecureContext) throw new Error("Browsers give a page sound and the microphone only on localhost or over HTTPS.");
    await askServer();
    status(withMicrophone ? "Waiting for the microphone…" : "Calling…");
    call = new Call(lanes, withMicrophone ? await microphone() : null, showControls);
  } catch (error) {
    return status(error.message, true);
  } finally {
    isOpening = false;
  }
  const begun = call;
  status("Calling…");
  showControls();
  await begun.start(session()).catch((error) => begun.end(error.message));
}

$("talk").onclick = () => (isOn() ? call.end() : begin(true));

$("typing").onsubmit = async (submit) => {
  submit.preventDefault();
  const text = $("typed").value.trim();
  if (text && !isOn()) await begin(false);
  if (!text || !call?.isLive) return;
  call.type(text);
  $("typed").value = "";
};

const isHoldKey = ({ key }) => key === " " || key === "Enter";
Object.assign($("hold"), {
  onpointerdown({ pointerId }) {
    $("hold").setPointerCapture(pointerId);
    call.press(true);
  },
  onlostpointercapture: () => call.press(false),
  onkeydown(key) {
    if (isHoldKey(key)) call.press(true);
  },
  onkeyup(key) {
    if (isHoldKey(key)) call.press(false);
  },
  onblur: () => call.press(false),
  oncontextmenu: (menu) => menu.preventDefault(),
});

onkeydown = ({ key }) => {
  if (key === "Escape" && !$("settings").open) call?.cancel();
};

for (const [id, save] of [["save-sound", () => recording.saveSound()], ["save-events", () => recording.saveEvents()]]) {
  $(id).onclick = () => {
    save();
    if (recording.isFull) status(`Only the call's first ${LONGEST_MINUTES} minutes are kept.`);
  };
}

onSettings(async (settings) => {
  if (isOn() && !call.isLive) throw new Error("The call is still starting. Apply again in a moment.");
  if (isOn()) await call.update(settings);
});
$("settings").onclose = () => call?.hasButton && $("hold").focus();
askServer().catch((error) => status(error.message, true));
