// Records from the microphone as a WAV file. MediaRecorder gives WebM, which the server cannot read.

const HEADER_BYTES = 44;
const SAMPLE_BYTES = 2;
const FULL_SCALE = 2 ** 15 - 1;
// These filters are made for calls. They would remove a machine's noise, and change the loudness.
const UNFILTERED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const REASONS = {
  NotAllowedError: "The browser does not let this page use the microphone. Allow it in the site's settings",
  NotFoundError: "The browser finds no microphone. Connect one",
};

/**
 * Returns the file once `signal` is aborted, the microphone is gone, or the file has `maxBytes`.
 * Meanwhile it calls `onProgress` with the seconds so far. It returns null if it heard nothing.
 */
export async function record(signal, maxBytes, onProgress) {
  const stream = await openMicrophone();
  const context = new AudioContext();
  try {
    await context.audioWorklet.addModule("sampler.js");
    const sampler = new AudioWorkletNode(context, "sampler", {
      numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit",
    });
    context.createMediaStreamSource(stream).connect(sampler);
    const samples = new Float32Array(Math.floor((maxBytes - HEADER_BYTES) / SAMPLE_BYTES));
    let length = 0;
    await new Promise((finish) => {
      if (signal.aborted) finish();
      signal.onabort = stream.getTracks()[0].onended = finish;
      sampler.port.onmessage = ({ data: block }) => {
        if (length + block.length > samples.length) return finish();
        samples.set(block, length);
        length += block.length;
        onProgress(length / context.sampleRate);
      };
    });
    sampler.port.onmessage = null;
    return length ? wavFile(samples.subarray(0, length), context.sampleRate) : null;
  } finally {
    stream.getTracks().forEach((track) => track.stop());
    context.close();
  }
}

async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow a microphone only on https or localhost. Use such an address, or open a file.");
  }
  return navigator.mediaDevices.getUserMedia({ audio: UNFILTERED }).catch(({ name, message }) => {
    const reason = REASONS[name] ?? `The microphone cannot be opened (${message}). Try again`;
    throw new Error(`${reason}, or open a file.`);
  });
}

/** Writes one channel of 16-bit PCM. */
function wavFile(samples, sampleRate) {
  const pcm = Int16Array.from(samples, (sample) => Math.round(FULL_SCALE * Math.max(-1, Math.min(sample, 1))));
  // Typed arrays have the machine's byte order, which is WAV's wherever a browser runs.
  const [uint16, uint32] = [(value) => Uint16Array.of(value), (value) => Uint32Array.of(value)];
  const [pcmFormat, channels, bits] = [1, 1, 8 * SAMPLE_BYTES];
  const format = [
    uint16(pcmFormat), uint16(channels), uint32(sampleRate), uint32(sampleRate * SAMPLE_BYTES),
    uint16(SAMPLE_BYTES), uint16(bits),
  ];
  const chunk = (name, ...parts) => new Blob([name, uint32(new Blob(parts).size), ...parts]);
  const riff = chunk("RIFF", "WAVE", chunk("fmt ", ...format), chunk("data", pcm));
  return new File([riff], "recording.wav", { type: "audio/wav" });
}
