// The transcript on the page. Text from the server is only ever set as text.

const view = document.getElementById("transcript");
const player = document.getElementById("player");
const RUN_UP = 0.1; // seconds, since a word's time is rounded to a frame

let words = [];
let current = null;

function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

export function clear() {
  words = [];
  view.replaceChildren();
}

/** A paragraph that grows: final text, and after it the words that may still change. */
export function addParagraph() {
  const [paragraph, provisional] = [element("p", ""), element("span", "provisional")];
  paragraph.append(provisional);
  view.append(paragraph);
  return {
    append: (text) => provisional.before(text),
    guess: (text) => (provisional.textContent = text),
  };
}

export function showTimed(transcript) {
  clear();
  for (const segment of transcript.segments) {
    const [row, text] = [element("p", "timed"), element("span", "")];
    const time = element("button", "time", clock(segment.start));
    time.dataset.start = segment.start;
    const count = segment.text.trim().split(" ").length;
    for (const word of transcript.words.slice(words.length, words.length + count)) {
      const span = element("span", "word", word.word);
      span.dataset.start = word.start;
      words.push({ ...word, span });
      text.append(span, " ");
    }
    row.append(time, text);
    view.append(row);
  }
}

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const parts = [Math.floor(whole / 60) % 60, whole % 60];
  if (whole >= 3600) parts.unshift(Math.floor(whole / 3600));
  return parts.map((part, n) => String(part).padStart(n ? 2 : 1, "0")).join(":");
}

view.addEventListener("click", ({ target }) => {
  if (!target.dataset.start || player.error) return;
  player.currentTime = Math.max(target.dataset.start - RUN_UP, 0);
  player.play().catch(() => {}); // a second click interrupts the first
});

function markCurrentWord() {
  const now = player.currentTime + RUN_UP + 0.001;
  const span = words.findLast((word) => word.start <= now)?.span;
  if (span !== current) {
    current?.classList.remove("current");
    (current = span)?.classList.add("current");
  }
}

function follow() {
  markCurrentWord();
  if (!player.paused) requestAnimationFrame(follow);
}

player.addEventListener("play", follow);
player.addEventListener("seeked", markCurrentWord);
