"""Checks against brokers' own Python libraries: python brokers.py CHECK [ARGUMENT...]"""

import json
import sys


def ironmq(port, token):
    from iron_mq import IronMQ
    from requests import HTTPError

    queue = IronMQ(host="127.0.0.1", port=int(port), protocol="http", project_id="project", token=token).queue("q")
    ids = queue.post("a", "b", "c")["ids"]
    first, second, third = queue.reserve(max=10, timeout=30, wait=1)["messages"]
    assert [str(first["id"]), first["body"], first["reserved_count"]] == [ids[0], "a", 1]
    renewed = queue.touch(first["id"], first["reservation_id"], 30)["reservation_id"]
    try:
        queue.delete(first["id"], first["reservation_id"])
        raise AssertionError("a stale reservation was taken")
    except HTTPError as error:
        assert error.response.status_code == 403
    queue.delete(first["id"], renewed)
    queue.release(second["id"], second["reservation_id"])
    queue.delete_multiple(messages={"messages": [third]})
    assert [message["body"] for message in queue.reserve(max=10)["messages"]] == ["b"]
    assert queue.clear()["msg"] == "Cleared"


def aws_signature(url, headers, body, secret):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    headers = json.loads(headers)
    ours = dict(part.strip().split("=") for part in headers["authorization"].split(" ", 1)[1].split(","))
    request = AWSRequest("POST", url, {name: headers[name] for name in ours["SignedHeaders"].split(";")}, body.encode())
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("test", secret), "sqs", "eu-west-1")
    assert signer.payload(request) == headers["x-amz-content-sha256"]
    assert signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request) == ours["Signature"]


globals()[sys.argv[1]](*sys.argv[2:])
