// Runs on the audio thread, and hands over the microphone as 16-bit samples every 20 ms.
registerProcessor("capture", class extends AudioWorkletProcessor {
  samples = [];

  process([[channel = []]]) {
    for (const sample of channel) {
      this.samples.push(Math.max(-1, Math.min(1, sample)) * 32767);
      if (this.samples.length >= sampleRate / 50) this.port.postMessage(Int16Array.from(this.samples.splice(0)));
    }
    return true;
  }
});
