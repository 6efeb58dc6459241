import { parse } from "./json.js";

const TOKEN = "culvert-token";

/** @typedef {Record<string, string>} Params */

export const session = {
  token: () => sessionStorage.getItem(TOKEN),
  /** @param {string} token */
  signIn: (token) => sessionStorage.setItem(TOKEN, token.trim()),
  signOut: () => sessionStorage.removeItem(TOKEN),
};

/** @param {Params} params */
export function query(params) {
  const text = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return text ? `?${text}` : "";
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Params} params
 * @param {string} [body]
 */
async function send(method, path, params, body) {
  const headers = { authorization: `Bearer ${session.token()}` };
  const response = await fetch(`api/v1/${path}${query(params)}`, { method, headers, body }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    session.signOut();
    dispatchEvent(new Event("refused"));
  }
  throw new Error((await response.json().catch(() => ({}))).detail ?? `HTTP ${response.status}`);
}

/** @type {(method: string, path: string, params?: Params, body?: string) => Promise<any>} */
export const call = async (method, path, params = {}, body) => parse(await (await send(method, path, params, body)).text());

/** @type {(path: string, params?: Params) => Promise<any>} */
export const get = (path, params) => call("GET", path, params);

/**
 * @param {string} path
 * @param {Params} params
 * @param {string} name
 */
export async function download(path, params, name) {
  const bytes = await (await send("GET", path, params)).blob();
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
