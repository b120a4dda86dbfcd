// The choice of a watchlist, and the result of screening a caller against it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { formatCount, formatSigned } from "../format.js";
import { createIcon } from "../icons.js";
import { createField, createSelect } from "./fields.js";
import { createNotice } from "./messages.js";

/** The field stays hidden if there is no watchlist. `selectedName` may be null. */
export function createWatchlistField(selectedName) {
  const choices = [["", "None"], ...(selectedName ? [[selectedName, selectedName]] : [])];
  const select = createSelect(choices, selectedName, { name: "watchlist" });
  const field = createField("Watchlist", select, "Also screens the caller. A hit is audited, and sent to webhooks.");
  field.hidden = !selectedName;
  get("watchlists").then(
    ({ watchlists }) => {
      for (const { name } of watchlists) if (name !== selectedName) select.add(h("option", { value: name }, name));
      field.hidden = select.length === 1;
    },
    () => {}, // the view's own request reports an unreachable service
  );
  return field;
}

/** `screening` is the `watchlist` of a result. Returns nothing if the request named none. */
export function createScreeningNotice(screening) {
  if (!screening) return null;
  const { name, risk, member_id, llr, threshold, scored_count: scoredCount, unscored_count: unscoredCount } = screening;
  if (risk === "high") {
    const scores = `LLR ${formatSigned(llr)}, against a threshold of ${formatSigned(threshold)}.`;
    const text = `This sounds like ${member_id}, who is on the list ${name}. ${scores} It does not change the decision.`;
    return h(
      "div.notice.bad",
      { role: "alert" },
      createIcon("watchlists"),
      h("div", h("h2", "Watchlist hit"), h("p", text)),
    );
  }
  const omission = unscoredCount
    ? ` ${formatCount(unscoredCount, "member")} must enroll more speech to be searched.`
    : "";
  if (risk === "unknown") return createNotice("unsure", `The caller could not be screened against ${name}.${omission}`);
  const outcome = scoredCount ? `No hit on ${name}, among ${formatCount(scoredCount, "member")}.` : `${name} is empty.`;
  return createNotice("plain", outcome + omission);
}
