# See docs/operations.md. It requires a .env file with the three passwords and the inbox.
name: maskmap

x-database: &database
  MASKMAP_DATABASE_URL: postgresql://maskmap:${DATABASE_PASSWORD:?set it in .env}@database/maskmap
x-broker: &broker
  MASKMAP_BROKER_URL: valkey://:${BROKER_PASSWORD:?set it in .env}@broker:6379/0
x-inbox: &inbox ${INBOX:?set it in .env}:/inbox:ro
x-models: &models models:/models
x-maskmap: &maskmap
  build: .
  init: true
  restart: unless-stopped
  env_file: [{path: maskmap.env, required: false}]
  depends_on:
    database: {condition: service_healthy}
    broker: {condition: service_healthy}
x-worker: &worker
  <<: *maskmap
  command: [worker]
  environment: *broker
  volumes: [*inbox, *models]
  networks: [inside]
  healthcheck:
    test: [CMD, maskmap, doctor, --only, local-worker]
    start_period: 5m  # the self-test includes starting CUDA
    interval: 2m
    timeout: 30s

services:
  database:
    image: postgis/postgis:18-3.6
    restart: unless-stopped
    shm_size: 1gb
    # Recycled WAL segments and verbose errors would keep the contents of purged event rows.
    command: [postgres, -c, shared_buffers=1GB, -c, max_wal_size=4GB, -c, wal_recycle=off, -c, log_error_verbosity=terse]
    environment:
      POSTGRES_USER: maskmap
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql"]
    networks: [inside]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, maskmap]
      interval: 10s

  broker:
    image: valkey/valkey:9
    user: valkey  # the image drops root only when its command is valkey-server itself
    restart: unless-stopped
    command: [sh, -c, 'exec valkey-server --save "" --requirepass "$$PASSWORD"']
    environment:
      PASSWORD: ${BROKER_PASSWORD:?set it in .env}
    networks: [inside]
    healthcheck:
      test: [CMD-SHELL, 'valkey-cli --no-auth-warning -a "$$PASSWORD" ping | grep -q PONG']
      interval: 10s

  scheduler:
    <<: *maskmap
    command: [schedule, /inbox]
    environment:
      <<: [*database, *broker]
    volumes: [*inbox, *models, "state:/state"]
    networks: [inside, outside]  # outside, for alerts
    healthcheck:
      test: [CMD, maskmap, doctor, --only, database]
      interval: 2m
      timeout: 30s

  worker: *worker

  gpu-worker:
    <<: *worker
    command: [worker, --device, cuda]
    profiles: [gpu]
    build: {context: ., args: {GPU: "1"}}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  dashboard-login:  # migrates the tables and creates the dashboard's restricted login, then exits
    <<: *maskmap
    command: [dashboard-login]
    restart: "no"
    environment:
      <<: *database
      MASKMAP_DASHBOARD_PASSWORD: ${DASHBOARD_PASSWORD:?set it in .env}
    networks: [inside]

  dashboard:
    <<: *maskmap
    command: [serve, --host, 0.0.0.0]
    depends_on:
      dashboard-login: {condition: service_completed_successfully}
    environment:
      <<: *broker  # for the queue length in /metrics
      MASKMAP_DATABASE_URL: postgresql://maskmap_web:${DASHBOARD_PASSWORD:?set it in .env}@database/maskmap
    volumes: [*models, "state:/state"]
    networks: [inside, outside]
    ports: ["127.0.0.1:8050:8050"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8050/healthz').raise_for_status()"]
      interval: 30s

networks:
  inside: {internal: true}
  outside: {}

volumes:
  database: {}
  models: {}
  state: {}
