// Stores the API key for the lifetime of the tab, and what the service allows it to do.

const STORAGE_KEY = "eigenvox-key";

let session = null; // the response of GET /v1/console/session

export const getApiKey = () => sessionStorage.getItem(STORAGE_KEY);
export const storeApiKey = (key) => sessionStorage.setItem(STORAGE_KEY, key);
export const getSession = () => session;
export const storeSession = (value) => (session = value);
export const hasScope = (scope) => session.scopes.includes(scope);

export function signOut(reason) {
  sessionStorage.removeItem(STORAGE_KEY);
  session = null;
  dispatchEvent(new CustomEvent("signedout", { detail: reason }));
}
