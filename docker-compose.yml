# A whole fleet on one machine: docker compose up --build
# Then sign in at http://127.0.0.1:7300 with: docker compose exec gateway baton token create --scope admin
name: baton

x-baton: &baton
  build: .
  init: true
  restart: unless-stopped
  # Longer than a host's drain, so that it hands its sessions on before it is killed.
  stop_grace_period: 30s
  environment:
    BATON_REDIS_URL: redis://redis:6379
    BATON_ARCHIVE: /archive
  volumes:
    - archive:/archive
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:8-alpine
    user: redis
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      retries: 30

  worker:
    <<: *baton
    command: baton worker

  gateway:
    <<: *baton
    command: baton gateway --host 0.0.0.0 --port 7300
    ports:
      - 127.0.0.1:7300:7300
    healthcheck:
      test: node -e "fetch('http://127.0.0.1:7300/readyz').then((answer) => process.exit(Number(!answer.ok)))"
      interval: 5s
      start_period: 20s

  host:
    <<: *baton
    command: node examples/host.mjs
    deploy:
      replicas: 3

volumes:
  archive:
  redis:
