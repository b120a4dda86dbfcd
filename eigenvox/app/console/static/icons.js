// Line icons on a 24-unit grid.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const PERSON = "M13 8a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0M3 20a6.5 6 0 0 1 13 0";
const CIRCLE = "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0";
const PATHS = {
  enrol: `${PERSON}M19 7v6M16 10h6`,
  verify: "M12 3l7.5 3v5.5c0 4.5-3 8-7.5 9.5-4.5-1.5-7.5-5-7.5-9.5V6zM9 12l2.2 2.2L15.2 10",
  identify: "M18 11a7 7 0 1 1-14 0 7 7 0 0 1 14 0M16 16l5 5M8 10.5v1M11 8v6M14 10v2",
  language: `${CIRCLE}M3 12h18M12 3c-5 5-5 13 0 18M12 3c5 5 5 13 0 18`,
  speakers: `${PERSON}M16 4.7a3.5 3.5 0 0 1 0 6.6M18.5 14.8a6 6 0 0 1 3 5.2`,
  groups:
    "M14.5 9a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M7.5 19a4.5 4.5 0 0 1 9 0M6.5 6.5a2.2 2.2 0 0 0 0 4.4M17.5 6.5a2.2 2.2 0 0 1 0 4.4M2.5 17.5A4 4 0 0 1 5.5 14M21.5 17.5a4 4 0 0 0-3-3.5",
  "opt-outs": `${CIRCLE}M5.6 5.6l12.8 12.8`,
  watchlists: "M2.5 12c5-8.5 14-8.5 19 0-5 8.5-14 8.5-19 0M15 12a3 3 0 1 1-6 0 3 3 0 0 1 6 0",
  languages: "M4 4h16v12h-9l-4.5 4v-4H4zM12 7.5v5M9.5 10h5",
  audit: "M6 3h12v18H6zM9.5 8h5M9.5 12h5M9.5 16h3",
  routers: "M3 12h5c4 0 3-6 7-6h6M8 12c4 0 3 6 7 6h6M18 3l3 3-3 3M18 15l3 3-3 3",
  models: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5.5 11a6.5 6.5 0 0 0 13 0M12 17.5V21",
  stop: "M7 7h10v10H7z",
  play: "M8 6l10 6-10 6z",
  pause: "M7.5 6h2v12h-2zM14.5 6h2v12h-2z",
  download: "M12 4v11M8 11l4 4 4-4M4 15v5h16v-5",
  file: "M12 15V4M8 8l4-4 4 4M4 15v5h16v-5",
  good: "M5 12.5l4.5 4.5L19 7.5",
  bad: "M6 6l12 12M18 6L6 18",
  unsure: "M8.5 8.5a3.5 3.5 0 1 1 5.2 3.1c-1.1.6-1.7 1.2-1.7 2.9M12 18.5v.1",
  notice: `${CIRCLE}M12 7.5V13M12 16.4v.1`,
  menu: "M4 7h16M4 12h16M4 17h16",
  add: "M12 5v14M5 12h14",
  delete: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  "sign-out": "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
};

export function createIcon(name) {
  const svg = document.createElementNS(SVG_NAMESPACE, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG_NAMESPACE, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
