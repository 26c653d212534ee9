# One machine, with a PostgreSQL and a Valkey of its own. See docs/deployment.md.
name: payments-worker

x-process: &process
  build: .
  # The owner of payments-worker.toml, which nobody else may read.
  user: ${USER_ID:?set USER_ID to your own, from id -u}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s
  secrets: [config]
  environment:
    PAYMENTS_WORKER_CONFIG: /run/secrets/config
    DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}@postgres/postgres
    REDIS_URL: redis://valkey/0
  depends_on:
    migrate: {condition: service_completed_successfully}
    valkey: {condition: service_started}

x-worker: &worker
  <<: *process
  healthcheck:
    test: find /tmp/alive -mmin -1 | grep -q .
    start_period: 1m

services:
  migrate:
    <<: *process
    command: payments-worker migrate
    restart: on-failure
    depends_on:
      postgres: {condition: service_healthy}
  api:
    <<: *process
    command: payments-worker api
    ports: ["127.0.0.1:8000:8000"]
  inquiry:
    <<: *worker
    command: celery --quiet -A payments_worker worker -Q payments.inquiry -n inquiry@%h --without-gossip --without-mingle
  focused:
    <<: *worker
    command: celery --quiet -A payments_worker worker -Q payments.focused -n focused@%h --without-gossip --without-mingle
  general:
    <<: *worker
    command: celery --quiet -A payments_worker worker -Q payments.intake,payments.events,payments.maintenance -n general@%h --without-gossip --without-mingle
  beat:
    <<: *process
    command: celery --quiet -A payments_worker beat

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first start listens only on a socket until it is set up.
      test: pg_isready -h 127.0.0.1 -U postgres
      interval: 2s
      retries: 30
  valkey:
    image: valkey/valkey:9
    restart: unless-stopped

secrets:
  config:
    file: payments-worker.toml

volumes:
  postgres:
