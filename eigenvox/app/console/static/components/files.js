// Audio from a file: chosen, dropped, or one of the demo clips.

import { h } from "../dom.js";
import { createIcon } from "../icons.js";
import { getViewSignal } from "../navigation.js";
import { ConsoleError, UNREACHABLE_MESSAGE } from "../problems.js";

const DEMO_VOICES = ["ljspeech", "john"];

/** `demoClipType` selects the clips: "enrol" or "test". `onFile` gets `{name, load(signal)}`, which returns a File. */
export function createFileSource(demoClipType, onFile) {
  const signal = getViewSignal();
  const picker = h("input", { type: "file", hidden: true, onchange: handleFileSelection });
  const addFile = (file) => onFile({ name: file.name, load: () => file });

  function handleFileSelection() {
    [...picker.files].forEach(addFile);
    picker.value = ""; // so that the same file can be chosen again
  }

  function handleDrop({ dataTransfer: { files } }) {
    if (picker.isConnected) [...files].forEach(addFile);
  }

  function createDemoButton(voice) {
    const name = `${voice}-${demoClipType}.wav`;
    return h("button.link", { onclick: () => onFile({ name, load: (signal) => fetchDemoClip(name, signal) }) }, voice);
  }

  const markDragging = (event) => document.body.classList.toggle("dragging", event.type === "dragover");
  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, markDragging, { signal });
  addEventListener("drop", handleDrop, { signal });
  return {
    button: h("button", { onclick: () => picker.click() }, createIcon("file"), "Choose a file"),
    extras: [picker, h("p.demos", "Or try a synthetic voice:", DEMO_VOICES.map(createDemoButton))],
  };
}

async function fetchDemoClip(name, signal) {
  const response = await fetch(`console/demo/${name}`, { signal }).catch(() => signal.throwIfAborted());
  if (!response?.ok) throw new ConsoleError(UNREACHABLE_MESSAGE);
  return new File([await response.blob()], name);
}
