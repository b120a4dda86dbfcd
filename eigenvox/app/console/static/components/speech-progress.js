// A progress bar of the speech that an enrollment has and still needs.

import { setChildren, h } from "../dom.js";
import { formatSeconds } from "../format.js";

export function createSpeechProgress() {
  const [speechLabel, remainingLabel] = [h("b"), h("span")];
  const track = h("div.track", { role: "progressbar", "aria-label": "Speech for the enrollment" }, h("i"));
  const element = h("div.meter", h("p", speechLabel, remainingLabel), track);
  function show(speechSeconds, secondsNeeded) {
    const fraction = speechSeconds / (speechSeconds + secondsNeeded);
    element.classList.toggle("good", !secondsNeeded);
    element.style.setProperty("--fraction", fraction);
    track.setAttribute("aria-valuenow", Math.floor(100 * fraction));
    setChildren(speechLabel, `${formatSeconds(speechSeconds)} of speech`);
    setChildren(
      remainingLabel,
      secondsNeeded ? `${formatSeconds(Math.max(secondsNeeded, 0.1))} more needed` : "Enough. More is better still.",
    );
  }
  return { element, show };
}
