- name: a merge is told, and its title cannot mention everyone
  event_type: pull_request
  input:
    action: closed
    repository: { full_name: example/shop }
    pull_request: { merged: true, title: "Fix <!channel> & more", html_url: "https://github.com/example/shop/pull/7" }
  expect:
    destinations:
      chat:
        content:
          text: "Merged in example/shop: <https://github.com/example/shop/pull/7|Fix &lt;!channel&gt; &amp; more>"

- name: a pull request that is closed unmerged is not told
  event_type: pull_request
  input: { action: closed, pull_request: { merged: false } }
  expect: { dropped: worth-telling }

- name: nor is a ping
  event_type: ping
  input: { hook_id: 1 }
  expect: { dropped: worth-telling }

- name: an alert is told as its text
  channel: alerts
  input: { type: breaker_opened, text: github/chat is down }
  expect:
    destinations:
      chat: { content: { text: github/chat is down } }
