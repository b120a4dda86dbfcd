// Calls the REST API. URLs are relative, so the console also works under a proxy's path prefix.

import { ConsoleError, createProblemError, UNREACHABLE_MESSAGE } from "./problems.js";
import { getApiKey, signOut } from "./session.js";

const MAX_PAGE_SIZE = 1000;

function encodeSegment(name) {
  if (name === "." || name === "..")
    throw new ConsoleError(`A browser cannot put “${name}” in an address. Use the API.`);
  return encodeURIComponent(name);
}

/** path`speakers/${id}/verify` encodes each value as one path segment. */
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeSegment));

export const get = (path, query, signal) => request("GET", path, { query, signal });
export const remove = (path, query, headers) => request("DELETE", path, { query, headers });
export const put = (path, json, headers) =>
  request("PUT", path, { body: JSON.stringify(json), headers: { "Content-Type": "application/json", ...headers } });

/** Returns the entries of the list `listName` from all pages. */
export async function getAll(path, listName, query, signal) {
  const entries = [];
  let after = null;
  do {
    const page = await get(path, { ...query, limit: MAX_PAGE_SIZE, after }, signal);
    entries.push(...page[listName]);
    after = page.next;
  } while (after);
  return entries;
}

/** `audio` is `{blob, query, signal}`, where `query` holds its decoding parameters. */
export function postAudio(path, audio, query, responseType) {
  const body = new FormData();
  body.append("audio", audio.blob);
  return request("POST", path, { query: { ...audio.query, ...query }, body, signal: audio.signal, responseType });
}

/**
 * `key` overrides the session's API key. An array in `query` repeats its parameter, and empty values are omitted.
 * `responseType` names the method of `Response` that reads the body.
 */
export async function request(method, path, { query = {}, body, headers, key, signal, responseType = "json" } = {}) {
  const searchParams = new URLSearchParams(
    Object.entries(query)
      .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
      .filter(([, value]) => (value ?? "") !== ""),
  );
  function handleNetworkError() {
    signal?.throwIfAborted();
    throw new ConsoleError(UNREACHABLE_MESSAGE, { code: "unreachable" });
  }
  const response = await fetch(`v1/${path}?${searchParams}`, {
    method,
    headers: { Authorization: `Bearer ${key ?? getApiKey()}`, ...headers },
    body,
    signal,
    cache: "no-store",
  }).catch(handleNetworkError);
  if (response.ok) return response.status === 204 ? null : response[responseType]().catch(handleNetworkError);
  const problem = await response.json().catch(() => null);
  if (problem?.code) {
    if (response.status === 401 && !key) signOut(problem.detail);
    throw createProblemError(problem);
  }
  // Only a proxy responds without problem details. Its 502 to 504 mean that the service did not respond.
  if (response.status >= 502) handleNetworkError();
  throw new ConsoleError(`A proxy in front of the service responded with status ${response.status}.`);
}
