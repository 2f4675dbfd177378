# IRMA with PostgreSQL, Redis and a worker. See docs/deployment.md.
# It needs POSTGRES_PASSWORD and REDIS_PASSWORD, of letters and digits, in a file named .env.
name: irma

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-irma: &irma
  <<: *service
  build: .
  init: true
  environment:
    DATABASE_URL: postgres://irma:${POSTGRES_PASSWORD:?Set it in .env}@postgres/irma
    REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis/0
    # Each container has an index of its own.
    IRMA_INDEX_DIR: /home/irma/index
  # Any further IRMA_ settings.
  env_file:
    - path: irma.env
      required: false
  volumes:
    - data:/data
    - cache:/cache
    # For the file that IRMA_PACS_FILE names.
    - ./config:/config:ro
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  web:
    <<: *irma
    command: [irma, serve, --web-only, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
      # The first start compiles the kernels.
      start_period: 10m

  worker:
    <<: *irma
    command: [irma, worker]
    healthcheck:
      test: [CMD, irma, status, --worker]
      interval: 1m
      start_period: 2m

  receiver:
    <<: *irma
    profiles: [receiver]
    command: [irma, receive_dicom]
    ports:
      - "11112:11112"
    healthcheck:
      # Whether port 11112 listens. A connection would be noted as a refused caller.
      test: [CMD, grep, -q, "00000000:2B68 00000000:0000 0A", /proc/net/tcp]
      start_period: 2m

  postgres:
    <<: *service
    image: postgres:17
    user: postgres
    shm_size: 256mb
    environment:
      POSTGRES_USER: irma
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because while it sets itself up it answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, irma]
      interval: 5s
      start_period: 1m

  redis:
    <<: *service
    image: redis:7.2
    user: redis
    # The job table is the truth, so Redis keeps nothing.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

volumes:
  data:
  cache:
  database:
