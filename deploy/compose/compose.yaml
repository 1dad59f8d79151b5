# A server on PostgreSQL, and one worker. Put what `lockstep init` wrote into ./settings, owned by user 10001, and
# DATABASE_PASSWORD and WORKER_TOKEN into ./.env. Then: docker compose up --detach
name: lockstep
services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: lockstep
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?make one with openssl rand -hex 32}
    volumes: [database:/var/lib/postgresql/data]
    networks: [storage]
    healthcheck: { test: [CMD, pg_isready, --host=localhost], interval: 2s, retries: 30 }

  server:
    image: lockstep
    build: ../..
    restart: unless-stopped
    depends_on: { database: { condition: service_healthy } }
    environment:
      LOCKSTEP_DATABASE: postgres://lockstep:${DATABASE_PASSWORD}@database/lockstep
      LOCKSTEP_GITHUB__PRIVATE_KEY_FILE: /etc/lockstep/app.pem
    volumes: [./settings:/etc/lockstep:ro, server:/var/lib/lockstep]
    networks: [default, storage]
    # For a proxy with TLS on this machine.
    ports: ["127.0.0.1:8080:8080"]

  worker:
    image: lockstep
    command: [worker]
    restart: unless-stopped
    depends_on: [server]
    environment:
      LOCKSTEP_SERVER: http://server:8080
      LOCKSTEP_TOKEN: ${WORKER_TOKEN:?give a pool's token}
      LOCKSTEP_SHUTDOWN_GRACE: 10m
    stop_grace_period: 11m
    volumes: [worker:/var/lib/lockstep]
    # Each job gets a sandbox of its own inside the container, which takes namespaces and a /proc.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

networks:
  storage: { internal: true }
volumes:
  database:
  server:
  worker:
