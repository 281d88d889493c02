x-relax: &relax
  build: .
  init: true
  environment:
    RELAX_STORE: redis://redis:6379/0

services:
  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 60
    restart: unless-stopped

  worker:
    <<: *relax
    command: [relax-worker]
    healthcheck:
      test: [CMD, relax-worker, --check]
      interval: 30s
      start_period: 20s
    depends_on:
      redis: {condition: service_healthy}
    restart: unless-stopped

  # RELAX_TOKEN=... docker compose up serve
  serve:
    <<: *relax
    command: [relax, serve, --host, 0.0.0.0, --workers, "2"]
    environment:
      RELAX_STORE: redis://redis:6379/0
      RELAX_TOKEN: ${RELAX_TOKEN:-}
      RELAX_READ_TOKEN: ${RELAX_READ_TOKEN:-}
      RELAX_TOKENS: ${RELAX_TOKENS:-}
    ports: ["127.0.0.1:8000:8000"]
    profiles: [serve]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/api/health')"]
      interval: 10s
      start_period: 20s
    depends_on:
      redis: {condition: service_healthy}
      worker: {condition: service_started}
    restart: unless-stopped

  # The whole loop: it learns a shop, and then sends payments and chargebacks while the workers train new models.
  # RELAX_TOKEN=... docker compose up checkout
  checkout:
    <<: *relax
    command: [python, examples/checkout.py]
    environment:
      RELAX_API: http://serve:8000/api
      RELAX_TOKEN: ${RELAX_TOKEN:-}
    profiles: [serve]
    depends_on:
      serve: {condition: service_healthy}

  producer:
    <<: *relax
    command: [relax, submit, examples/services.jsonl, --ordered, --wait]
    depends_on:
      redis: {condition: service_healthy}
      worker: {condition: service_started}

volumes:
  redis:
