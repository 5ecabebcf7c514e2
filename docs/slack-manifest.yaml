display_information:
  name: Brainstorm Crew
  description: A crew of AI agents that argues your idea out with you.
features:
  app_home:
    home_tab_enabled: false
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: bcrew
    always_online: true
  shortcuts:
    - name: Brainstorm this
      type: message
      callback_id: brainstorm_this
      description: Have the crew read this thread and debate it
  slash_commands:
    - command: /brainstorm
      description: Have the crew debate a topic in a thread
      usage_hint: "topic [--agents devil,tech] [--turns 10] [--mode ideas]"
      should_escape: true
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:join
      - channels:read
      - chat:write
      - chat:write.customize
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - reactions:write
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - app_mention
      - message.channels
      - message.groups
      - message.im
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
