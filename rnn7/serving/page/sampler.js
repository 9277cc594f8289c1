// Runs in the browser's audio thread, and passes each block of the microphone's samples to the page.

class Sampler extends AudioWorkletProcessor {
  process([channels]) {
    if (channels.length) this.port.postMessage(channels[0]);
    return true;
  }
}

registerProcessor("sampler", Sampler);
