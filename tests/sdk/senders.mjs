// Pushes with senders' own JavaScript libraries: node senders.mjs SENDER [ARGUMENT]
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { EventEmitter } from "node:events";
import https from "node:https";
import { promisify } from "node:util";

import { sign } from "@octokit/webhooks-methods";
import "@shopify/shopify-api/adapters/web-api";
import { ApiVersion, shopifyApi } from "@shopify/shopify-api";
import SnsValidator from "sns-validator";

const { PUSH_URL: url, SECRET: secret, BODY: body } = process.env;
const push = async (headers, body) => (await fetch(url, { method: "POST", headers, body })).status;
const changed = (body) => body.replace("4711", "4712");

const senders = {
  async github() {
    const headers = { "x-hub-signature-256": await sign(secret, body) };
    assert.deepEqual([await push(headers, changed(body)), await push(headers, body)], [401, 200]);
  },

  // These two only verify, so Culvert must take just what they take.
  async shopify() {
    const api = shopifyApi({ apiKey: "key", apiSecretKey: secret, hostName: "localhost", apiVersion: ApiVersion.January25 });
    const headers = {
      "x-shopify-hmac-sha256": createHmac("sha256", secret).update(body).digest("base64"),
      "x-shopify-topic": "orders/paid", "x-shopify-webhook-id": "1", "x-shopify-shop-domain": "shop.example.test", "x-shopify-api-version": "2025-01",
    };
    for (const rawBody of [changed(body), body]) {
      const { valid } = await api.webhooks.validate({ rawBody, rawRequest: new Request(url, { method: "POST", headers }) });
      assert.equal(await push(headers, rawBody), valid ? 200 : 401);
    }
  },

  async sns(notification, certificate) {
    https.get = (_, answer) => {
      const response = Object.assign(new EventEmitter(), { statusCode: 200 });
      setImmediate(() => {
        answer(response);
        response.emit("data", certificate);
        response.emit("end");
      });
      return new EventEmitter();
    };
    const validator = new SnsValidator();
    for (const message of [notification.replace(":4711", ":4712"), notification]) {
      const valid = await promisify(validator.validate.bind(validator))(message).then(() => true, () => false);
      assert.equal(await push({}, message), valid ? 200 : 401);
    }
  },
};

await senders[process.argv[2]](...process.argv.slice(3));
