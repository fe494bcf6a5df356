# A whole cluster on one machine, for a trial; see docs/operators/deploying.md.
#   deploy/new-secrets.sh > .env && docker compose up --build --wait
name: lastgood

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 45s

x-migration: &migration
  <<: *confined
  image: lastgood:0.2.0
  pull_policy: never
  restart: "no"
  tmpfs: [/tmp]
  depends_on:
    postgres: {condition: service_healthy}

x-service: &service
  <<: *confined
  image: lastgood:0.2.0
  pull_policy: never
  # Each container's own working files and cache.
  volumes: [/var/lib/lastgood, /tmp]
  mem_limit: 1g
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8700/health', timeout=5)"]
    interval: 10s
    timeout: 10s
    start_period: 2m

x-settings: &settings
  LASTGOOD_SECRET_KEY: ${secret_key:?run deploy/new-secrets.sh > .env}
  LASTGOOD_METRICS_TOKEN: ${metrics_token:-}
  LASTGOOD_PUBLIC_URL: http://localhost:8700
  LASTGOOD_KAFKA_SERVERS: kafka:9092

x-store: &store
  LASTGOOD_STORE_URL: s3://lastgood/store
  LASTGOOD_S3_ENDPOINT: http://s3:8333
  LASTGOOD_S3_ACCESS_KEY_ID: ${s3_access_key_id:?}
  LASTGOOD_S3_SECRET_ACCESS_KEY: ${s3_secret_access_key:?}
  LASTGOOD_CACHE_MB: "1024"
  LASTGOOD_FILTERED_COPIES_MB: "1024"

x-conditions:
  - &healthy {condition: service_healthy}
  - &done {condition: service_completed_successfully}

services:
  web-svc:
    <<: *service
    build: .
    pull_policy: build
    command: [serve, web]
    ports: ["127.0.0.1:8700:8700"]
    environment:
      <<: *settings
      LASTGOOD_OIDC_ISSUER: ${oidc_issuer:-}
      LASTGOOD_OIDC_CLIENT_ID: ${oidc_client_id:-}
      LASTGOOD_OIDC_CLIENT_SECRET: ${oidc_client_secret:-}

  catalog-svc:
    <<: *service
    command: [serve, catalog]
    depends_on: {catalog-migration: *done, kafka: *healthy}
    environment:
      <<: *settings
      LASTGOOD_DATABASE_URL: &catalog ${catalog_database_url:?}
      LASTGOOD_OIDC_NEW_ACCOUNT_DOMAINS: ${oidc_new_account_domains:-}
      LASTGOOD_OIDC_ORGANIZATION: ${oidc_organization:-}
      LASTGOOD_ADMIN_PASSWORD: ${admin_password:?}
      LASTGOOD_ADMIN_TOKEN: ${admin_token:?}
  catalog-migration: {<<: *migration, command: [migrate, catalog], environment: {LASTGOOD_DATABASE_URL: *catalog}}

  ingest-svc:
    <<: *service
    command: [serve, ingest]
    depends_on: {ingest-migration: *done, kafka: *healthy, s3: *healthy}
    mem_limit: 9g
    environment:
      <<: [*settings, *store]
      LASTGOOD_DATABASE_URL: &ingest ${ingest_database_url:?}
  ingest-migration: {<<: *migration, command: [migrate, ingest], environment: {LASTGOOD_DATABASE_URL: *ingest}}

  schema-svc:
    <<: *service
    command: [serve, schema]
    depends_on: {schema-migration: *done, kafka: *healthy}
    environment:
      <<: *settings
      LASTGOOD_DATABASE_URL: &schema ${schema_database_url:?}
  schema-migration: {<<: *migration, command: [migrate, schema], environment: {LASTGOOD_DATABASE_URL: *schema}}

  view-svc:
    <<: *service
    command: [serve, view]
    depends_on: {view-migration: *done, kafka: *healthy, s3: *healthy}
    mem_limit: 13g
    environment:
      <<: [*settings, *store]
      LASTGOOD_DATABASE_URL: &view ${view_database_url:?}
  view-migration: {<<: *migration, command: [migrate, view], environment: {LASTGOOD_DATABASE_URL: *view}}

  run-svc:
    <<: *service
    command: [serve, run]
    depends_on: {run-migration: *done, kafka: *healthy, s3: *healthy}
    mem_limit: 13g
    environment:
      <<: [*settings, *store]
      LASTGOOD_DATABASE_URL: &run ${run_database_url:?}
      ANTHROPIC_API_KEY: ${anthropic_api_key:-}
  run-migration: {<<: *migration, command: [migrate, run], environment: {LASTGOOD_DATABASE_URL: *run}}

  scheduler-svc:
    <<: *service
    command: [serve, scheduler]
    depends_on: {scheduler-migration: *done, kafka: *healthy}
    environment:
      <<: *settings
      LASTGOOD_DATABASE_URL: &scheduler ${scheduler_database_url:?}
  scheduler-migration: {<<: *migration, command: [migrate, scheduler], environment: {LASTGOOD_DATABASE_URL: *scheduler}}

  notify-svc:
    <<: *service
    command: [serve, notify]
    depends_on: {notify-migration: *done, kafka: *healthy}
    environment:
      <<: *settings
      LASTGOOD_DATABASE_URL: &notify ${notify_database_url:?}
      LASTGOOD_SMTP_URL: ${smtp_url:-}
      LASTGOOD_SMTP_TOKEN_URL: ${smtp_token_url:-}
      LASTGOOD_SMTP_CLIENT_ID: ${smtp_client_id:-}
      LASTGOOD_SMTP_CLIENT_SECRET: ${smtp_client_secret:-}
  notify-migration: {<<: *migration, command: [migrate, notify], environment: {LASTGOOD_DATABASE_URL: *notify}}

  postgres:
    <<: *confined
    image: postgres:18.6-trixie
    user: "999:999"
    command: [postgres, --max_connections=300]
    environment:
      POSTGRES_PASSWORD: ${postgres_password:?}
      catalog_database_url: *catalog
      ingest_database_url: *ingest
      schema_database_url: *schema
      view_database_url: *view
      run_database_url: *run
      scheduler_database_url: *scheduler
      notify_database_url: *notify
    tmpfs: [/tmp, "/var/run/postgresql:uid=999,gid=999"]
    volumes:
      - postgres:/var/lib/postgresql
      - ./deploy/k8s/overlays/trial/dependencies/create-databases.sh:/docker-entrypoint-initdb.d/create-databases.sh:ro
    healthcheck: {test: [CMD, pg_isready, --quiet, --host=127.0.0.1], interval: 5s, start_period: 2m}

  kafka:
    <<: *confined
    image: apache/kafka:4.4.0
    command: [bash, /etc/lastgood/start-kafka.sh]
    # Java unpacks its compression libraries there, and loads them.
    tmpfs: ["/tmp:exec"]
    volumes:
      - kafka:/var/lib/kafka/data
      - ./deploy/k8s/overlays/trial/dependencies:/etc/lastgood:ro
    healthcheck: {test: [CMD, bash, -c, "< /dev/tcp/127.0.0.1/9092"], interval: 5s, start_period: 2m}

  s3:
    <<: *confined
    image: chrislusf/seaweedfs:4.18
    user: "1000:1000"
    entrypoint: [sh, /etc/lastgood/start-s3.sh]
    environment:
      AWS_ACCESS_KEY_ID: ${s3_access_key_id:?}
      AWS_SECRET_ACCESS_KEY: ${s3_secret_access_key:?}
    tmpfs: [/tmp]
    volumes:
      - s3:/data
      - ./deploy/k8s/overlays/trial/dependencies:/etc/lastgood:ro
    healthcheck:
      test: test -e /tmp/has-bucket && wget -qO /dev/null http://127.0.0.1:8333/healthz
      interval: 5s
      start_period: 2m

volumes:
  postgres:
  kafka:
  s3:
