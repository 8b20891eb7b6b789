// The microphone and the speakers, at the device's own rate. The server does the resampling.
const CUSHION_S = 0.05;

const HELP = {
  NotAllowedError: "The microphone is blocked. Allow it from the icon in the address bar and press Talk again, or type below.",
  NotFoundError: "No microphone was found. Plug one in and press Talk again, or type below.",
  NotReadableError: "Another program is using the microphone. Close it and press Talk again, or type below.",
};

export async function microphone() {
  const audio = { channelCount: 1, echoCancellation: true, noiseSuppression: false, autoGainControl: false };
  if (!navigator.mediaDevices?.getUserMedia) throw new Error("This browser gives pages no microphone. Try Chromium, or type below.");
  try {
    return await navigator.mediaDevices.getUserMedia({ audio });
  } catch (error) {
    throw new Error(HELP[error.name] ?? `The microphone failed: ${error.message}`);
  }
}

export class Sound {
  nextFrame = 0;

  // With no `stream` from a microphone, the samples are zeros.
  static async open(stream, onSamples) {
    const context = new AudioContext({ latencyHint: "interactive" });
    await context.audioWorklet.addModule("capture.js");
    const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
    const clock = new ConstantSourceNode(context, { offset: 0 });
    capture.port.onmessage = ({ data }) => onSamples(data);
    clock.connect(capture);
    clock.start();
    if (stream) context.createMediaStreamSource(stream).connect(capture);
    return Object.assign(new Sound(), { context, capture, rate: context.sampleRate });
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
    this.capture.port.onmessage = null;
    this.context.close();
  }
}
