// The microphone and the speakers, at the device's own rate. The server does the resampling.
const CUSHION_S = 0.05;

export class Sound {
  static async open(onSamples) {
    const sound = new Sound();
    sound.stream = await navigator.mediaDevices.getUserMedia({
      audio: { channelCount: 1, echoCancellation: true, noiseSuppression: false, autoGainControl: false },
    });
    sound.context = new AudioContext({ latencyHint: "interactive" });
    await sound.context.audioWorklet.addModule("capture.js");
    const capture = new AudioWorkletNode(sound.context, "capture", { numberOfOutputs: 0 });
    capture.port.onmessage = ({ data }) => onSamples(data);
    sound.context.createMediaStreamSource(sound.stream).connect(capture);
    sound.nextFrame = 0;
    return sound;
  }

  // Returns the seconds until the samples sound. Silence is skipped, so no delay outlasts the reply it arose in.
  play(samples) {
    const { currentTime, sampleRate } = this.context;
    if (!samples.some(Boolean)) return 0;
    if (this.nextFrame < currentTime * sampleRate) this.nextFrame = Math.ceil((currentTime + CUSHION_S) * sampleRate);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate });
    buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(this.context, { buffer });
    const at = this.nextFrame / sampleRate;
    source.connect(this.context.destination);
    source.start(at);
    this.nextFrame += samples.length;
    return at - currentTime;
  }

  close() {
    for (const track of this.stream.getTracks()) track.stop();
    this.context.close();
  }
}
