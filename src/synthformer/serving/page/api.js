// Calls to the server. The addresses are relative, so that a proxy may add a prefix.

let key = "";
const authorisation = () => (key ? { Authorization: `Bearer ${key}` } : {});

/** Use this key from now on, and say whether the server lets us in with it. */
export async function unlock(newKey) {
  key = newKey;
  return (await fetch("v1/models", { headers: authorisation() })).status !== 401;
}

/** The transcript, with timed words and subtitles. `onText` gets the text as it grows. */
export async function transcribe(file, signal, onText) {
  const body = new FormData();
  body.append("response_format", "verbose_json");
  body.append("timestamp_granularities[]", "word");
  body.append("timestamp_granularities[]", "segment");
  body.append("include[]", "formats");
  body.append("stream", "true");
  body.append("file", file);
  const request = { method: "POST", headers: authorisation(), body, signal };
  const response = await fetch("v1/audio/transcriptions", request);
  if (!response.ok) {
    const reply = await response.json().catch(() => null);
    throw new Error(reply?.error?.message ?? `The server answered ${response.status}.`);
  }
  for await (const event of eventsOf(response)) {
    if (event.error) throw new Error(event.error.message);
    if (event.type === "transcript.text.done") return event;
    onText(event.delta);
  }
  throw new Error("The server stopped before the end.");
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const events = (rest + chunk.value).split("\n\n");
    rest = events.pop();
    for (const event of events) yield JSON.parse(event.slice("data: ".length));
  }
}

/** Open a live session. `onEvent` gets the server's events, and `onEnd` is called if it leaves. */
export async function openLive(rate, onEvent, onEnd) {
  const address = new URL("v1/realtime", location.href).href.replace(/^http/, "ws");
  const escaped = encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");
  const socket = new WebSocket(address, ["realtime", `openai-insecure-api-key.${escaped}`]);
  socket.onmessage = (message) => onEvent(JSON.parse(message.data));
  await new Promise((resolve, reject) => {
    socket.onopen = resolve;
    socket.onerror = () => reject(new Error("The server refused the live session."));
  });
  socket.onclose = onEnd;
  const send = (event) => socket.send(JSON.stringify(event));
  send({
    type: "session.update",
    session: {
      type: "transcription",
      audio: { input: { format: { type: "audio/pcm", rate } } },
      include: ["item.input_audio_transcription.provisional"],
    },
  });
  return {
    close() {
      socket.onclose = socket.onmessage = null;
      socket.close();
    },
    append(samples) {
      const audio = btoa(String.fromCharCode(...new Uint8Array(samples.buffer)));
      if (socket.readyState === WebSocket.OPEN) send({ type: "input_audio_buffer.append", audio });
    },
  };
}
