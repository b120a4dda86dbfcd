// A bar chart of candidates' probabilities, in descending order.

import { setChildren, h } from "../dom.js";
import { formatPercent } from "../format.js";

/** A bar for the remaining probability makes the total 100%. Rows are reused, so that CSS animates each update. */
export function createProbabilityBars(label) {
  const element = h("ol.bars", { "aria-label": label });
  function show(candidates) {
    const total = candidates.reduce((sum, { probability }) => sum + probability, 0);
    const remainder = { name: "None of these", probability: Math.max(1 - total, 0) };
    const bars = candidates.length ? [...candidates, remainder].sort((a, b) => b.probability - a.probability) : [];
    while (element.children.length > bars.length) element.lastChild.remove();
    bars.forEach(({ name, note, probability }, rank) => {
      const row = element.children[rank] ?? element.appendChild(h("li", h("span"), h("b"), h("div.track", h("i"))));
      setChildren(row.children[0], name, " ", h("small", note));
      setChildren(row.children[1], formatPercent(probability));
      row.classList.toggle("plain", bars[rank] === remainder);
      row.style.setProperty("--fraction", probability);
    });
  }
  return { element, show };
}
