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

volumes:
  database:
  files:
