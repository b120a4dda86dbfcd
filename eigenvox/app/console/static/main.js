// Shows the sign-in page, or the view that the URL fragment names.

import { get } from "./api.js";
import { h, setChildren } from "./dom.js";
import { createLayout } from "./components/layout.js";
import { createScopeRefusal, toastRegion } from "./components/messages.js";
import { createAsyncContainer } from "./components/runner.js";
import { getViewSignal, reloadView, resetViewSignal } from "./navigation.js";
import { getApiKey, getSession, hasScope, storeSession } from "./session.js";
import { audit } from "./views/audit.js";
import { enroll } from "./views/enroll.js";
import { enrolledLanguages } from "./views/enrolled-languages.js";
import { groups } from "./views/groups.js";
import { identify } from "./views/identify.js";
import { language } from "./views/language.js";
import { models } from "./views/models.js";
import { optOuts } from "./views/opt-outs.js";
import { routers } from "./views/routers.js";
import { exchangeSignInToken, createSignInPage } from "./views/sign-in.js";
import { speakers } from "./views/speakers.js";
import { verify } from "./views/verify.js";
import { watchlists } from "./views/watchlists.js";

const SECTIONS = {
  Listen: [enroll, verify, identify, language],
  Manage: [speakers, groups, optOuts, watchlists, enrolledLanguages, routers],
  Inspect: [audit, models],
};
const SIGN_IN_PREFIX = "#sign-in=";

const root = h("div");

function renderView(view, query) {
  if (getSession())
    return view.scope && !hasScope(view.scope) ? createScopeRefusal(view.scope) : view.render(query, getViewSignal());
  return createAsyncContainer(async (signal) => {
    storeSession(await get("console/session", {}, signal));
    return renderView(view, query);
  });
}

async function renderRoute(reason) {
  resetViewSignal();
  if (location.hash.startsWith(SIGN_IN_PREFIX)) {
    const token = location.hash.slice(SIGN_IN_PREFIX.length);
    history.replaceState(null, "", location.pathname);
    reason = await exchangeSignInToken(token);
  }
  if (!getApiKey()) {
    document.title = "Sign in · eigenvox";
    setChildren(root, createSignInPage(reason, renderRoute)).querySelector("input").focus();
    return;
  }
  const [name, query] = location.hash.slice(1).split("?");
  const view =
    Object.values(SECTIONS)
      .flat()
      .find((candidate) => candidate.name === name) ?? enroll;
  document.title = `${view.title} · eigenvox`;
  setChildren(root, createLayout(SECTIONS, view, renderView(view, new URLSearchParams(query))));
  document.querySelector("h1").focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("hashchange", () => renderRoute());
addEventListener("signedout", (event) => renderRoute(event.detail));
// A link to the current fragment fires no `hashchange`.
addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && reloadView());
// By default, the browser navigates to a file that is dropped outside a drop target.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
setChildren(document.body, root, toastRegion);
renderRoute();
