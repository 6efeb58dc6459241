// JSON in which payloads stay as they were written. JSON.parse would round big numbers and move keys.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const PAYLOADS = new Set(["content", "before", "after", "metadata", "properties"]);

/** A JSON value as its tokens. */
export class Raw {
  /** @param {string[]} tokens */
  constructor(tokens) {
    this.tokens = tokens;
  }

  /**
   * Each token, followed by the space that goes after it.
   * @returns {Generator<[string, string]>}
   */
  *laidOut() {
    let depth = 0;
    for (const [index, token] of this.tokens.entries()) {
      const opens = token === "{" || token === "[";
      const closesNext = ["}", "]"].includes(this.tokens[index + 1]);
      depth += Number(opens) - Number(closesNext);
      const breaks = opens !== closesNext || token === ",";
      yield [token, breaks ? `\n${"  ".repeat(depth)}` : token === ":" ? " " : ""];
    }
  }

  pretty() {
    return [...this.laidOut()].flat().join("");
  }
}

/**
 * Reads a reply of the API, with each payload as a Raw.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  const tokens = text.match(TOKEN) ?? [];
  let at = 0;
  const raw = () => {
    const start = at;
    let depth = 0;
    do depth += Number("{[".includes(tokens[at])) - Number("}]".includes(tokens[at]));
    while (++at < tokens.length && depth > 0);
    return new Raw(tokens.slice(start, at));
  };
  /** @type {(holdsNames: boolean) => any} */
  const value = (holdsNames) => {
    const token = tokens[at++];
    if (token !== "{" && token !== "[") return JSON.parse(token);
    /** @type {any} */
    const result = token === "[" ? [] : Object.create(null);
    while (!"}]".includes(tokens[at])) {
      if (token === "[") result.push(value(false));
      else {
        const key = JSON.parse(tokens[at]);
        at += 2;
        // A destination or header may be named "content" too.
        result[key] = PAYLOADS.has(key) && !holdsNames ? raw() : value(key === "destinations" || key === "headers");
      }
      if (tokens[at] === ",") at++;
    }
    at++;
    return result;
  };
  return value(false);
}
