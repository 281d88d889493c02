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

  producer:
    <<: *relax
    command: [relax, submit, examples/services.jsonl, --ordered, --wait]
    depends_on:
      redis: {condition: service_healthy}
      worker: {condition: service_started}

volumes:
  redis:
