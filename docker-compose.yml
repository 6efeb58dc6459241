# Set CULVERT_ADMIN_TOKEN and POSTGRES_PASSWORD, here or in .env, then: docker compose up
services:
  culvert:
    build: .
    ports: ["127.0.0.1:8080:8080"]
    environment:
      DATABASE_URL: postgres://culvert@postgres/culvert
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      CULVERT_ADMIN_TOKEN: ${CULVERT_ADMIN_TOKEN:?set CULVERT_ADMIN_TOKEN}
    volumes:
      - ./culvert.yaml:/etc/culvert/culvert.yaml:ro
      - files:/etc/culvert/culvert-data
    depends_on:
      postgres: { condition: service_healthy }
    # Longer than shutdown_grace.
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: culvert
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, culvert]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # To try the queues: docker compose --profile queues up. They keep nothing, and only this machine reaches them.
  rabbitmq:
    image: rabbitmq:4-management
    profiles: [queues]
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]

  nats:
    image: nats:2
    command: [--jetstream]
    profiles: [queues]
    ports: ["127.0.0.1:4222:4222"]

  redis:
    image: redis:8
    profiles: [queues]
    ports: ["127.0.0.1:6379:6379"]

volumes:
  database:
  files:
