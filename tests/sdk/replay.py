"""Rehearses and replays the newest dead letter, with a client generated from the spec."""

import sys

from culvert_client import AuthenticatedClient
from culvert_client.api.dead_letters import list_dead_letters, replay_dead_letter
from culvert_client.models import Replay

client = AuthenticatedClient(base_url=sys.argv[1], token=sys.argv[2])
[letter] = list_dead_letters.sync(client=client).items
assert letter.failures[0].step == "billing", letter

patch = '.region = "eu"'
rehearsal = replay_dead_letter.sync(letter.id, client=client, body=Replay(patch=patch, dry_run=True))
assert rehearsal.outcome == "send", rehearsal
message = replay_dead_letter.sync(letter.id, client=client, body=Replay(patch=patch))
assert message.status == "delivered", message
