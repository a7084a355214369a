# Copy env.example to .env beside this file, fill it in, then: docker compose -f deploy/compose.yaml up --build -d
name: strategy-search

x-node: &node
  image: strategy-search
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  shm_size: 1gb

x-cluster: &cluster
  RAY_HEAD: ray-head:6379
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in deploy/.env}

services:
  service:
    <<: *node
    pull_policy: never
    command:
      - serve
      - --host=0.0.0.0
      - --config=${PROFILE:-gemini}
      - --daily-cap=${DAILY_CAP_USD:-50}
      - --monthly-cap=${MONTHLY_CAP_USD:-500}
    # Only the service is given the providers' keys. It hands them to the workers in memory.
    env_file: .env
    environment:
      <<: *cluster
      STRATEGY_SEARCH_TOKEN: ${STRATEGY_SEARCH_TOKEN:?set it in deploy/.env}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    # Calls in flight get 15 s to be recorded.
    stop_grace_period: 45s
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8000/healthz"]
      start_period: 90s
    depends_on:
      ray-head: { condition: service_healthy }

  ray-head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: { EXTRAS: "${EXTRAS:-}" }
    command: [head]
    environment: *cluster
    healthcheck:
      test: [CMD, ray, health-check, "--address=127.0.0.1:6379"]
      interval: 15s
      start_period: 60s

  ray-worker:
    <<: *node
    pull_policy: never
    command: [worker]
    environment: *cluster
    depends_on:
      ray-head: { condition: service_healthy }

volumes:
  data:
