# eigenvox on PostgreSQL. There is no default password or key: see docs/deployment.md.
name: eigenvox

services:
  eigenvox:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        WEIGHTS: ${WEIGHTS:-default}
        EIGENVOX_MODELSCOPE_URL: ${EIGENVOX_MODELSCOPE_URL:-}
        HF_ENDPOINT: ${HF_ENDPOINT:-https://huggingface.co}
    env_file:
      - path: .env  # any further EIGENVOX_* settings
        required: false
    environment:
      EIGENVOX_API_KEY: ${EIGENVOX_API_KEY:?set it in docker/.env to a long random secret}
      EIGENVOX_DATABASE_URL: postgresql://eigenvox@postgres/eigenvox
      # Outside the URL, where some characters would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env to a long random secret}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
    depends_on:
      postgres:
        condition: service_healthy
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: eigenvox
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env to a long random secret}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: the temporary server of the first start listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, eigenvox]
      interval: 5s
      retries: 20
    restart: unless-stopped

volumes:
  data:
  postgres:
