# Mirrordeck on PostgreSQL and Redis. See docs/deployment.md.
name: mirrordeck

x-mirrordeck: &mirrordeck
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 45s
  environment:
    DATABASE_URL: postgres://mirrordeck@postgres/mirrordeck
    PGPASSWORD: ${POSTGRES_PASSWORD:?Choose a database password}
    REDIS_URL: redis://redis/0
    MIRRORDECK_PROJECTS: ${MIRRORDECK_PROJECTS:-}
    MIRRORDECK_URL: ${MIRRORDECK_URL:-}
    MIRRORDECK_LOG: ${MIRRORDECK_LOG:-info}
    MIRRORDECK_GOOGLE_TIMEOUT: ${MIRRORDECK_GOOGLE_TIMEOUT:-}
    MIRRORDECK_PROXIES: ${MIRRORDECK_PROXIES:-}
    MIRRORDECK_OIDC_ISSUER: ${MIRRORDECK_OIDC_ISSUER:-}
    MIRRORDECK_OIDC_CLIENT_ID: ${MIRRORDECK_OIDC_CLIENT_ID:-}
    MIRRORDECK_OIDC_CLIENT_SECRET: ${MIRRORDECK_OIDC_CLIENT_SECRET:-}
    MIRRORDECK_OIDC_DOMAINS: ${MIRRORDECK_OIDC_DOMAINS:-}
    MIRRORDECK_OIDC_NAME: ${MIRRORDECK_OIDC_NAME:-}
    # Empty on Google Cloud, where the host's service account is used.
    GOOGLE_APPLICATION_CREDENTIALS: ${GOOGLE_CREDENTIALS_FILE:+/run/google.json}
  volumes:
    - data:/data
    - ${GOOGLE_CREDENTIALS_FILE:-/dev/null}:/run/google.json:ro
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-health: &health { interval: 30s, timeout: 15s, start_period: 60s }

services:
  migrate:
    <<: *mirrordeck
    command: migrate
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }
  web:
    <<: *mirrordeck
    command: serve --only web --host 0.0.0.0
    healthcheck: { <<: *health, test: [CMD, mirrordeck, alive, web] }
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
  polls:
    <<: *mirrordeck
    command: serve --only polls
    healthcheck: { <<: *health, test: [CMD, mirrordeck, alive, polls] }
  jobs:
    <<: *mirrordeck
    command: serve --only jobs
    healthcheck: { <<: *health, test: [CMD, mirrordeck, alive, jobs] }
  beat:
    <<: *mirrordeck
    command: serve --only beat
    healthcheck: { <<: *health, test: [CMD, mirrordeck, alive, beat] }
  notices:
    <<: *mirrordeck
    command: serve --only notices
    healthcheck: { <<: *health, test: [CMD, mirrordeck, alive, notices] }

  # `docker compose --profile demo up demo`: the emulator and an installation of its own, which share nothing with the rest.
  demo:
    profiles: [demo]
    build: .
    init: true
    command: demo --host 0.0.0.0
    ports: ["127.0.0.1:${DEMO_PORT:-8080}:8000"]
    healthcheck: { <<: *health, test: [CMD, mirrordeck, alive, web] }

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: mirrordeck
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a database password}
    # Keep this volume's name and mount point, and leave PGDATA unset. Only then does the image detect an older major
    # version's files and exit, instead of creating an empty database. CHANGELOG.md has the upgrade commands.
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username mirrordeck
      interval: 3s
      retries: 20
  redis:
    image: redis:8
    command: redis-server --appendonly yes --maxmemory-policy noeviction
    restart: unless-stopped
    volumes: ["redis:/data"]
    healthcheck:
      test: redis-cli ping
      interval: 3s
      retries: 20

volumes:
  data:
  postgres:
  redis:
