// Opens a page of the server under test in Chromium, and fails on any error or outside request.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export const url = process.env.CULVERT_URL;
export const token = process.env.CULVERT_ADMIN_TOKEN;

export async function withPage(path, steps) {
  const executablePath =
    process.env.CHROMIUM ??
    execFileSync("sh", ["-c", "command -v chromium || command -v google-chrome"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("dialog", (dialog) => problems.push(`a script ran: ${dialog.message()}`));
    await page.route(
      (target) => target.origin !== url,
      (route) => {
        problems.push(`asked for ${route.request().url()}`);
        return route.abort();
      },
    );
    await page.goto(url + path);
    await steps(page);
    assert.deepEqual(problems, []);
  } finally {
    await browser.close();
  }
}
