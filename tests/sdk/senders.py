"""Pushes with senders' own Python libraries: python senders.py SENDER [ARGUMENT...]"""

import base64
import hashlib
import json
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from datetime import UTC, datetime

URL, SECRET, BODY = (os.environ[name] for name in ("PUSH_URL", "SECRET", "BODY"))
WHSEC = "whsec_" + base64.b64encode(SECRET.encode()).decode()


def push(headers, body, url=URL):
    data = body.encode() if isinstance(body, str) else body
    try:
        return urllib.request.urlopen(urllib.request.Request(url, data, headers)).status
    except urllib.error.HTTPError as error:
        return error.code


def push_signed(headers, body=BODY, url=URL):
    assert push(headers, body.replace("4711", "4712"), url) == 401
    assert push(headers, body, url) == 200


def push_standard(webhook, prefix):
    now = datetime.now(UTC)
    values = {"id": "1", "timestamp": str(int(now.timestamp())), "signature": webhook.sign("1", now, BODY)}
    push_signed({f"{prefix}-{name}": value for name, value in values.items()})


def standard_webhooks():
    from standardwebhooks import Webhook

    push_standard(Webhook(WHSEC), "webhook")


def svix():
    from svix.webhooks import Webhook

    push_standard(Webhook(WHSEC), "svix")


def verify_outbound(headers):
    from standardwebhooks import Webhook

    assert Webhook(WHSEC).verify(BODY, json.loads(headers)) == json.loads(BODY)


def stripe():
    from stripe import WebhookSignature

    push_signed({"Stripe-Signature": WebhookSignature.generate_signature_header(payload=BODY, secret=SECRET)})


def slack():
    from slack_sdk.signature import SignatureVerifier

    now = str(int(time.time()))
    signature = SignatureVerifier(SECRET).generate_signature(timestamp=now, body=BODY)
    push_signed({"X-Slack-Request-Timestamp": now, "X-Slack-Signature": signature})


def twilio():
    from twilio.request_validator import RequestValidator

    validator, fields = RequestValidator(SECRET), {"order": "4711", "Body": "é +1", "A": ""}
    signature = validator.compute_signature(URL + "?x=1", fields)
    push_signed({"X-Twilio-Signature": signature}, urllib.parse.urlencode(fields), URL + "?x=1")
    url = f"{URL}?{urllib.parse.urlencode(fields)}"
    assert push({"X-Twilio-Signature": validator.compute_signature(url, {})}, None, url) == 200


def qstash():
    import jwt
    from qstash import Receiver

    digest = base64.urlsafe_b64encode(hashlib.sha256(BODY.encode()).digest()).decode()
    now = int(time.time())
    token = jwt.encode({"iss": "Upstash", "sub": URL, "nbf": now, "exp": now + 300, "body": digest}, SECRET)
    Receiver(SECRET, SECRET).verify(signature=token, body=BODY, url=URL)
    push_signed({"Upstash-Signature": token})


def google(key):
    from google.auth import crypt, jwt

    claims = {
        "iss": "accounts.google.com",
        "aud": "us",
        "email": "pusher@example.test",
        "email_verified": True,
        "exp": int(time.time()) + 60,
    }
    token = jwt.encode(crypt.RSASigner.from_string(key, "k1"), claims).decode()
    assert push({"Authorization": f"Bearer {token}"}, BODY) == 200


def event_grid():
    from azure.core.credentials import AzureKeyCredential
    from azure.core.messaging import CloudEvent
    from azure.eventgrid import EventGridEvent, EventGridPublisherClient

    client = EventGridPublisherClient(URL, AzureKeyCredential("unused"))
    data, proof = json.loads(BODY), {"Authorization": f"Bearer {SECRET}"}
    client.send([EventGridEvent("s", "paid", data, "1") for _ in range(2)], headers=proof)
    client.send([CloudEvent("s", "paid", data=data)], headers=proof)


def cloudevents():
    from cloudevents.core.bindings.http import to_binary_event, to_structured_event
    from cloudevents.core.v1.event import CloudEvent

    for encode in (to_binary_event, to_structured_event):
        attributes = {"type": "paid", "source": "s", "subject": 'é "x" 100%', "datacontenttype": "application/json"}
        message = encode(CloudEvent(attributes, json.loads(BODY)))
        assert push({**message.headers, "Authorization": f"Bearer {SECRET}"}, message.body) == 200


globals()[sys.argv[1]](*sys.argv[2:])
