// Runs on the audio thread, and posts the microphone's samples as 16-bit blocks.

const BLOCK = 4096;

class Capture extends AudioWorkletProcessor {
  block = new Int16Array(BLOCK);
  length = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.block[this.length++] = 32767 * Math.max(-1, Math.min(1, sample));
      if (this.length === BLOCK) {
        this.port.postMessage(this.block);
        this.length = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", Capture);
