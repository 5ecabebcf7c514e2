display_information:
  name: Brainstorm Crew
  description: A crew of AI agents that argues your idea out with you.
features:
  bot_user:
    display_name: bcrew
    always_online: true
  slash_commands:
    - command: /brainstorm
      description: Have the crew debate a topic in a thread
      usage_hint: "topic [--agents devil,tech] [--turns 10] [--mode ideas]"
      should_escape: true
oauth_config:
  scopes:
    bot:
      - channels:history
      - channels:join
      - chat:write
      - chat:write.customize
      - commands
      - files:read
      - files:write
      - groups:history
      - reactions:write
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - message.channels
      - message.groups
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
