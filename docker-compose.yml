# docker compose up --build --wait --scale worker=4

x-breakdown: &breakdown
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  volumes:
    - data:/data
  depends_on:
    redis:
      condition: service_healthy

x-environment: &environment
  BREAKDOWN_DATA_DIR: /data
  BREAKDOWN_REDIS_URL: redis://redis:6379

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 10m

services:
  redis:
    image: redis:7
    # The queue is rebuilt from the data folder, so Redis keeps nothing on disk.
    command: ["redis-server", "--save", "", "--appendonly", "no"]
    restart: unless-stopped
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 2s

  api:
    <<: *breakdown
    command: ["breakdown", "serve", "--workers", "0", "--allow-unauthenticated"]
    environment:
      <<: *environment
      BREAKDOWN_HOST: 0.0.0.0
      BREAKDOWN_PORT: "8000"
      BREAKDOWN_API_KEYS: ${BREAKDOWN_API_KEYS:-}
    ports:
      # Set BREAKDOWN_API_KEYS before publishing this beyond loopback.
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - >-
          import os, httpx;
          url = 'http://127.0.0.1:' + os.environ['BREAKDOWN_PORT'] + '/readyz';
          httpx.get(url, trust_env=False).raise_for_status()

  worker:
    <<: *breakdown
    command: ["breakdown", "worker", "--workers", "1"]
    environment: *environment
    deploy:
      replicas: 2
    healthcheck:
      <<: *health
      test: ["CMD", "breakdown", "worker", "--check"]

volumes:
  data:
