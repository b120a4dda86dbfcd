// Formats numbers, timestamps and language codes for display.

const LANGUAGE_NAMES = new Intl.DisplayNames("en", { type: "language" });

export const formatSeconds = (value) => `${value.toFixed(1)} s`;
export const formatSigned = (value, digits = 1) =>
  `${value < 0 ? "−" : value > 0 ? "+" : ""}${Math.abs(value).toFixed(digits)}`;
export const formatCount = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const formatTimestamp = (iso) =>
  new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

// Rounding removes floating-point error, as in 100 * 0.07.
export const toPercent = (fraction) => Number((100 * fraction).toPrecision(6));
export const fromPercent = (percent) => Number((percent / 100).toPrecision(12));

/** Never rounds to 0% or 100%. */
export function formatPercent(probability) {
  if (probability > 0.999) return ">99.9%";
  if (probability < 0.001) return "<0.1%";
  return `${(100 * probability).toFixed(1)}%`;
}

/** A custom language code is returned unchanged. */
export const getLanguageName = (code) => (/^[a-z]{2,3}$/.test(code) ? LANGUAGE_NAMES.of(code) : code);
