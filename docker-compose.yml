# docker compose up --build --wait --scale worker=4
#
# The profile `s3` shares a bucket and no volume, and answers on port 8001:
# docker compose up --build --wait api-s3 worker-s3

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

x-bucket: &bucket
  BREAKDOWN_STORE_URL: s3://breakdown/data
  AWS_ENDPOINT_URL: http://seaweedfs:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  # For this network alone: SeaweedFS publishes no port.
  AWS_ACCESS_KEY_ID: breakdown
  AWS_SECRET_ACCESS_KEY: breakdown-local

x-on-bucket: &on-bucket
  profiles: [s3]
  volumes: []
  depends_on:
    redis:
      condition: service_healthy
    make-bucket:
      condition: service_completed_successfully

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

  api: &api
    <<: *breakdown
    command: ["breakdown", "serve", "--workers", "0", "--allow-unauthenticated"]
    environment: &api-environment
      <<: *environment
      BREAKDOWN_HOST: 0.0.0.0
      BREAKDOWN_PORT: "8000"
      BREAKDOWN_API_KEYS: ${BREAKDOWN_API_KEYS:-}
      BREAKDOWN_ALLOWED_HOSTS: api,api-s3,${BREAKDOWN_ALLOWED_HOSTS:-}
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

  worker: &worker
    <<: *breakdown
    command: ["breakdown", "worker", "--workers", "1"]
    environment: *environment
    deploy:
      replicas: 2
    healthcheck:
      <<: *health
      test: ["CMD", "breakdown", "worker", "--check"]

  seaweedfs:
    profiles: [s3]
    image: chrislusf/seaweedfs:4.18
    command: ["server", "-s3", "-master.volumeSizeLimitMB=1024"]
    environment: *bucket
    restart: unless-stopped
    volumes:
      - bucket:/data

  make-bucket:
    profiles: [s3]
    build: .
    environment:
      <<: *bucket
      # These retries wait for SeaweedFS to start.
      AWS_RETRY_MODE: standard
      AWS_MAX_ATTEMPTS: "20"
    depends_on: [seaweedfs]
    command:
      - python
      - -c
      - >-
        import boto3;
        s3 = boto3.client('s3');
        s3.list_buckets().get('Buckets') or s3.create_bucket(Bucket='breakdown')

  api-s3:
    <<: [*on-bucket, *api]
    environment:
      <<: [*bucket, *api-environment]
    ports:
      - 127.0.0.1:8001:8000

  worker-s3:
    <<: [*on-bucket, *worker]
    environment:
      <<: [*bucket, *environment]

volumes:
  data:
  bucket:
