# The bot and its Redis. It reads .env, which must also set REDIS_PASSWORD: see docs/deploying.md.
name: bcrew

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "5"}

services:
  bot:
    <<: *confined
    build: .
    init: true
    env_file: .env
    # These beat .env, whose values for them would be meant for the host.
    environment:
      REDIS_URL: redis://:${REDIS_PASSWORD:?add it to .env, such as from openssl rand -hex 24}@redis:6379/0
      BCREW_HOME: /data
      BCREW_HEALTH_HOST: 0.0.0.0
      BCREW_HEALTH_PORT: "8080"
    ports: ["127.0.0.1:${BCREW_HEALTH_PORT:-8080}:8080"]
    networks: [default, store]
    volumes: ["home:/data"]
    tmpfs: [/tmp]
    # Speeches that are being posted get 8 s to finish, and then the connections close.
    stop_grace_period: 20s
    depends_on:
      redis: {condition: service_healthy}

  redis:
    <<: *confined
    image: redis:7-alpine
    user: redis
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?add it to .env, such as from openssl rand -hex 24}
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:-}
    networks: [store]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 3s
      retries: 12

networks:
  store:
    internal: true

volumes:
  home:
  redis:
