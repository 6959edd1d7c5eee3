// The microphone, as blocks of samples while it is open and as a WAV file afterwards.

/** All that is slow is done here, so that `start` misses no word. */
export async function prepareMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
  }
  // At the device's own rate, since Firefox connects a microphone at no other.
  const context = new AudioContext();
  await context.audioWorklet.addModule("page/capture.js");
  const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
  const capture = new AudioWorkletNode(context, "capture", mono);
  const blocks = [];
  let input = null;
  return {
    rate: context.sampleRate,
    async start(onBlock) {
      capture.port.onmessage = ({ data }) => {
        blocks.push(data);
        onBlock(data);
      };
      input = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
        throw new Error(`The microphone cannot be used: ${error.message}.`);
      });
      context.createMediaStreamSource(input).connect(capture);
    },
    stop() {
      for (const track of input?.getTracks() ?? []) track.stop();
      context.close();
      return wavFile(blocks, context.sampleRate);
    },
  };
}

function wavFile(blocks, rate) {
  const size = blocks.reduce((sum, block) => sum + block.byteLength, 0);
  const [long, short] = [Uint32Array, Uint16Array];
  const format = [long.of(16), short.of(1, 1), long.of(rate, 2 * rate), short.of(2, 16)];
  const header = ["RIFF", long.of(36 + size), "WAVEfmt ", ...format, "data", long.of(size)];
  return new File([...header, ...blocks], "recording.wav", { type: "audio/wav" });
}
