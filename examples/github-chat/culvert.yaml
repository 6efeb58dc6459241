# yaml-language-server: $schema=../../culvert.schema.json
# Opened and merged pull requests, and Culvert's own alerts, go to a Slack-style incoming webhook.
alerts: { channel: alerts }
channels:
  github:
    source:
      github: { secret: "${GITHUB_WEBHOOK_SECRET}" }
    key: .repository.full_name
    processors:
      - name: worth-telling
        filter: >-
          $metadata.event_type == "pull_request"
          and (.action == "opened" or (.action == "closed" and .pull_request.merged == true))
      - name: phrase
        # The chat reads <, > and & as markup, so a title must have them escaped.
        transform: |
          def plain: gsub("&"; "&amp;") | gsub("<"; "&lt;") | gsub(">"; "&gt;");
          (if .action == "opened" then "Opened" else "Merged" end) as $verb
          | {text: "\($verb) in \(.repository.full_name): <\(.pull_request.html_url)|\(.pull_request.title | plain)>"}
    destinations:
      chat: &chat
        http: { url: "${CHAT_WEBHOOK_URL}" }
        rate: 1
        in_doubt: hold # a chat cannot drop a repeat

  alerts:
    processors:
      - { name: text-only, transform: "{text: (.text | @html)}" }
    destinations:
      chat: *chat
