// The controls: a file or the microphone in, a transcript and its downloads out.

import { openLive, transcribe, unlock } from "./api.js";
import { prepareMicrophone } from "./microphone.js";
import * as transcript from "./transcript.js";

const byId = (id) => document.getElementById(id);
const [speak, player] = [byId("speak"), byId("player")];

let work = new AbortController();
let stopRecording = null;

function say(message, isProblem = false) {
  byId("status").textContent = message;
  byId("status").classList.toggle("problem", isProblem);
}

function complain(error) {
  if (error.name === "AbortError") return;
  say(error instanceof TypeError ? "The server cannot be reached." : error.message, true);
}

function startAfresh() {
  work.abort();
  work = new AbortController();
  player.pause();
  byId("tools").hidden = true;
  transcript.clear();
  return work.signal;
}

function setAddress(target, attribute, blob) {
  URL.revokeObjectURL(target[attribute]);
  target[attribute] = URL.createObjectURL(blob);
}

async function transcribeFile(file) {
  stopRecording?.();
  const signal = startAfresh();
  say(`Transcribing ${file.name}…`);
  show(file, await transcribe(file, signal, transcript.addParagraph().append));
}

function show(file, result) {
  transcript.showTimed(result);
  const { text: txt, srt, vtt } = result.formats;
  for (const [suffix, content] of Object.entries({ txt, srt, vtt })) {
    setAddress(byId(suffix), "href", new Blob([content]));
    byId(suffix).download = `${file.name.replace(/\.[^.]*$/, "")}.${suffix}`;
  }
  setAddress(player, "src", file);
  byId("tools").hidden = false;
  const summary = `${file.name}, ${transcript.clock(result.duration)}.`;
  const note = result.warnings?.join(" ") ?? "Click a word to hear it.";
  say(`${summary} ${result.text ? note : "No speech was found."}`, Boolean(result.warnings));
}

async function record() {
  const microphone = await prepareMicrophone();
  let live = null;
  const stop = () => {
    stopRecording = null;
    live?.close();
    showRecording(false);
    return microphone.stop();
  };
  try {
    live = await openLive(microphone.rate, showLive(), () =>
      say("The live session has ended. Stop to transcribe the recording.", true),
    );
    await microphone.start(live.append);
  } catch (error) {
    stop();
    throw error;
  }
  stopRecording = stop;
  startAfresh();
  showRecording(true);
  say("Listening…");
}

function showLive() {
  let turn = null;
  return (event) => {
    if (event.error) say(event.error.message, true);
    if (event.type.endsWith(".speech_started")) turn = transcript.addParagraph();
    if (event.type.endsWith(".delta")) turn.append(event.delta);
    if (event.type.endsWith(".provisional")) turn.guess(event.text);
  };
}

// The whole recording is recognised again, for word times and subtitles. If that fails, the
// live words stay on the page.
async function finishRecording() {
  const file = stopRecording();
  say("Finishing…");
  show(file, await transcribe(file, work.signal, () => {}));
}

function showRecording(isOn) {
  speak.textContent = isOn ? "Stop" : "Speak";
  speak.classList.toggle("recording", isOn);
}

speak.onclick = async () => {
  if (stopRecording) return finishRecording().catch(complain);
  speak.disabled = true;
  await record().catch(complain);
  speak.disabled = false;
};

byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  if (target.files.length) transcribeFile(target.files[0]).catch(complain);
  target.value = "";
};

document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const { files } = event.dataTransfer;
  if (files.length > 1) say("Drop one file at a time.", true);
  else if (files.length) transcribeFile(files[0]).catch(complain);
};

player.onerror = () => byId("status").append(" This browser cannot play the file, though.");

async function tryKey(key) {
  const isOpen = await unlock(key);
  byId("unlock").hidden = isOpen;
  byId("source").hidden = !isOpen;
  say(key && !isOpen ? "That is not the key." : "", !isOpen);
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  tryKey(byId("key").value.trim()).catch(complain);
};
tryKey("").catch(complain);
