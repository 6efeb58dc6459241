import assert from "node:assert/strict";
import { token, withPage } from "./page.mjs";

await withPage("/console", async (page) => {
  const button = (name, within = page) => within.getByRole("button", { name, exact: true });
  async function showsMarkupAsText() {
    await page.getByText("<script>alert(1)</script>").first().waitFor();
    assert.equal(await page.locator("main img, main script, dialog img, dialog script").count(), 0);
  }

  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByText("That token was not accepted.").waitFor();
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");

  await page.getByRole("link", { name: "30 dead letters" }).click();
  await page.getByText("HTTP 422: <img src=x").waitFor();
  await page.getByRole("link", { name: "Letters", exact: true }).click();
  await showsMarkupAsText();
  const causeLink = page.url();

  // One letter, found by its key with the keyboard alone, and repaired by hand.
  await page.keyboard.press("/");
  await page.keyboard.type("<b>3</b>\n");
  await page.getByRole("heading", { name: "Messages" }).waitFor();
  await page.getByRole("link", { name: "<b>3</b>" }).press("Enter");
  await page.getByRole("region", { name: "Original" }).getByText("9007199254740993").waitFor();
  await showsMarkupAsText();
  const editor = page.getByRole("textbox", { name: "Content" });
  await editor.fill((await editor.inputValue()).replace("-1", "7"));
  await button("Rehearse").click();
  await page.getByRole("row", { name: ".qty -1 7" }).waitFor();
  await button("Replay").click();
  await page.getByRole("heading", { name: "<b>3</b> delivered" }).waitFor();

  // The rest, from a link to their cause, by a patch.
  await page.goto(causeLink);
  await page.reload();
  await button("Replay…").click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Patch").fill(".qty = (");
  await button("Rehearse", dialog).click();
  await dialog.getByText("invalid jq").waitFor();
  await dialog.getByLabel("Patch").fill(".qty = 1");
  await button("Rehearse", dialog).click();
  await dialog.getByText("29 would be sent").waitFor();
  await button("Replay 29 letters", dialog).click();
  await page.getByText("29 succeeded").waitFor();
  await page.getByRole("main").getByRole("link", { name: "Dead letters" }).click();
  await page.getByRole("heading", { name: "No dead letters" }).waitFor();

  // A letter that dies while a dialog is open is not among those that it acts on, whatever the browser's clock says.
  await page.clock.setFixedTime(Date.now() + 3_600_000);
  const pushBadOrder = () => page.request.post(new URL("/push/orders?wait=30s", page.url()).href, { data: { qty: -1 } });
  await pushBadOrder();
  await button("Clear…").click();
  await button("Clear 1 letter", dialog).waitFor();
  await pushBadOrder();
  await button("Clear 1 letter", dialog).click();
  await page.getByText("Cleared 1 letter.").waitFor();

  await page.setViewportSize({ width: 360, height: 700 });
  for (const view of ["#/", "#/jobs", "#/messages/latest", "#/messages?status=delivered"]) {
    await page.goto(new URL(view, page.url()).href);
    await page.reload();
    await page.locator("main .card").first().waitFor();
    assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), `${view} is wider than a phone`);
  }
});
