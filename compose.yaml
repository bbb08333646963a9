# A cluster on one machine. docs/how-to/deploy-a-cluster.md says how to start it.
name: doxa

x-stores: &stores
  DOXA_DATABASE_URL: postgresql://doxa@postgres:5432/doxa
  PGPASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env first}
  DOXA_BROKER_URL: redis://:${REDIS_PASSWORD:?run deploy/make-env first}@redis:6379/0

x-doxa: &doxa
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-metered: &metered
  environment:
    <<: *stores
    DOXA_LOG_FORMAT: json
    DOXA_METRICS_HOST: 0.0.0.0
    DOXA_METRICS_PORT: "9464"
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/metrics')"]
    interval: 15s
    start_period: 30s

x-keys: &keys
  env_file:
    - {path: keys.env, required: false}

services:
  postgres:
    <<: *service
    image: postgres:17-alpine
    command: [postgres, -c, max_connections=400]
    environment:
      POSTGRES_USER: doxa
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env first}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, doxa]
      interval: 5s

  # It only wakes workers, and so keeps nothing on disk.
  redis:
    <<: *service
    image: redis:7.4-alpine
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run deploy/make-env first}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/make-env first}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  scheduler:
    <<: [*doxa, *service, *metered]
    command: [scheduler]

  worker:
    <<: [*doxa, *service, *metered, *keys]
    command: [worker]
    scale: 2
    # Longer than a call's default timeout, so that the calls in flight are stored.
    stop_grace_period: 330s

  scoring:
    <<: [*doxa, *service]
    command: [serve, --host, 0.0.0.0, --port, "8080"]
    environment:
      <<: *stores
      DOXA_LOG_FORMAT: json
      DOXA_TOKEN: ${DOXA_TOKEN:?run deploy/make-env first}
    ports: [127.0.0.1:8080:8080]
    volumes: [ceilings:/home/doxa/.cache]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz')"]
      interval: 15s
      start_period: 30s

  # The command line: docker compose run --rm doxa run gss2024/study.toml
  doxa:
    <<: [*doxa, *keys]
    profiles: [command]
    environment: *stores
    working_dir: /studies
    volumes: ["${STUDIES:-./examples}:/studies:ro"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    secrets: [doxa_token]
    ports: [127.0.0.1:9090:9090]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, http://127.0.0.1:9090/-/ready]
      interval: 15s

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-env first}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/doxa.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: [127.0.0.1:3000:3000]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]
    healthcheck:
      test: [CMD, wget, -q, --spider, http://127.0.0.1:3000/api/health]
      interval: 15s

secrets:
  doxa_token:
    environment: DOXA_TOKEN

volumes:
  ceilings:
  grafana:
  postgres:
  prometheus:
