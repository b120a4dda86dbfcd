// Sign-in with an API key or a single-use link.

import { request } from "../api.js";
import { h } from "../dom.js";
import { createField, createTextInput } from "../components/fields.js";
import { createForm } from "../components/form.js";
import { createNotice, renderInlineCode } from "../components/messages.js";
import { createLogo } from "../components/layout.js";
import { ConsoleError } from "../problems.js";
import { storeApiKey, storeSession } from "../session.js";

const API_KEY_HINT =
  "The first start wrote one to the file `api-key` in the data directory, and printed its path. " +
  "`eigenvox keys create NAME --scope admin` makes another.";

/** Resolves to an error message on failure, and otherwise to undefined. */
export async function exchangeSignInToken(token) {
  try {
    storeApiKey((await request("POST", "console/sign-in", { key: token || "none" })).key);
  } catch (error) {
    return error.code === "unauthorized"
      ? "This link has been used or has expired. Sign in with a key."
      : error.message;
  }
}

export function createSignInPage(reason, onSignedIn) {
  const input = createTextInput({ name: "key", type: "password", required: true, autocomplete: "current-password" });
  const reasonElement = h("div", reason && createNotice("bad", reason));
  input.oninput = () => reasonElement.remove();
  const form = createForm({
    fields: [
      h("div", h("h1", "Sign in"), h("p.muted", "Recognize who is speaking, and in which language.")),
      createField("API key", input, renderInlineCode(API_KEY_HINT)),
      reasonElement,
    ],
    submitLabel: "Sign in",
    busyLabel: "Signing in…",
    isWrite: false,
    async request({ key }, signal) {
      if (!/^[ -~]+$/.test(key))
        throw new ConsoleError("That is not a key: it has characters that no key has. Copy it again.", {
          field: input,
        });
      const session = await request("GET", "console/session", { key, signal }).catch((error) => {
        throw Object.assign(error, error.code === "unauthorized" && { field: input });
      });
      return { key, session };
    },
    onSuccess({ key, session }) {
      storeApiKey(key);
      storeSession(session);
      onSignedIn();
    },
  });
  return h(
    "main.sign-in",
    createLogo(),
    form,
    h("small", "The key stays in this tab, and is forgotten when you close it."),
  );
}
