// The layout of every view: the navigation and the heading.

import { h } from "../dom.js";
import { createIcon } from "../icons.js";
import { signOut } from "../session.js";

export const createLogo = () => h("div.brand", h("img", { src: "console/logo.svg", alt: "" }), "eigenvox");

export function createLayout(sections, current, content) {
  const createLink = (view) =>
    h("a", { href: `#${view.name}`, "aria-current": view === current && "page" }, createIcon(view.name), view.title);
  const [firstSection, ...menuSections] = Object.entries(sections);
  const createSection = ([title, views]) => [h("p.eyebrow", title), views.map(createLink)];
  // On a phone, only the first section fits the tab bar. On a desktop, the stylesheet shows the menu inline.
  const menuButton = h(
    "button.menu-button",
    { popovertarget: "menu", "aria-current": !firstSection[1].includes(current) && "true" },
    createIcon("menu"),
    "More",
  );
  const menu = h("div.menu", { id: "menu", popover: true }, menuSections.map(createSection));
  return h(
    "div.layout",
    h(
      "header.sidebar",
      createLogo(),
      h("nav", createSection(firstSection), menuButton, menu),
      h("button.quiet", { onclick: () => signOut() }, createIcon("sign-out"), "Sign out"),
    ),
    h("main", h("h1", { tabindex: -1 }, current.title), h("p.lead", current.description), content),
  );
}
