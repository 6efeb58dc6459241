import assert from "node:assert/strict";
import { token, withPage } from "./page.mjs";

await withPage("/docs", async (page) => {
  // Presses Execute with the examples as they stand, and gives the answer that the page shows.
  async function execute(name, example) {
    const operation = page.locator(`.opblock[id$="-${name}"]`);
    await operation.locator(".opblock-summary-control").click();
    if (example) await operation.locator(".opblock-section-request-body .examples-select select").selectOption(example);
    const answered = page.waitForResponse(/\/(api|push)\//);
    await operation.getByRole("button", { name: "Execute" }).click();
    const expected = await (await answered).json();
    const shown = operation.locator(".live-responses-table .response");
    await shown.getByText(expected.id ?? Object.keys(expected)[0]).first().waitFor();
    assert.equal(await shown.locator(".response-col_status").innerText(), "200");
    const answer = JSON.parse(await shown.locator(".highlight-code pre").innerText());
    await operation.locator(".opblock-summary-control").click();
    return answer;
  }

  async function pushUntilDead() {
    const { id } = await execute("push");
    const letter = () => page.request.get(new URL(`/api/v1/dead-letters/${id}`, page.url()).href, { headers: { authorization: `Bearer ${token}` } });
    for (let tries = 0; !(await letter()).ok(); tries++) assert.ok(tries < 5000, "no dead letter");
    return id;
  }

  await page.getByRole("button", { name: "Authorize", exact: true }).click();
  const form = page.locator(".auth-container", { hasText: "admin_token" });
  await form.locator("input").fill(token);
  await form.locator("button.authorize").click();
  await form.locator("button.btn-done").click();

  const id = await pushUntilDead();
  assert.deepEqual((await execute("list_dead_letters")).items.map((item) => item.id), [id]);
  assert.equal((await execute("get_dead_letter")).failures[0].step, "billing");
  assert.equal((await execute("replay_dead_letter", "With corrected content")).status, "delivered");
  await pushUntilDead();
  assert.deepEqual(await execute("clear_dead_letter"), { cleared: 1 });
});
