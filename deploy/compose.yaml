# One machine. docs/deployment.md has the steps.
name: ekgmorph

x-environment: &environment
  EKGMORPH_REDIS_URL: redis://redis:6379/0
  EKGMORPH_REDIS_PASSWORD: ${REDIS_PASSWORD:?choose a long random password}

x-process: &process
  image: ekgmorph-service
  build: {context: .., dockerfile: deploy/Dockerfile, target: service}
  environment: *environment
  volumes: [store:/store]
  networks: [inside]
  depends_on:
    redis: {condition: service_healthy}
  restart: unless-stopped
  stop_grace_period: 60s
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

services:
  redis:
    image: redis:8
    user: redis
    command:
      - sh
      - -c
      - >-
        exec redis-server --bind 0.0.0.0 --port 6379 --dir /data --requirepass "$$REDISCLI_AUTH"
        --appendonly yes --appendfsync always --maxmemory-policy noeviction --save ""
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, sh, -c, redis-cli -p 6379 ping | grep -q PONG]
      interval: 5s
    volumes: [ledger:/data]
    networks: [inside]
    restart: unless-stopped

  service:
    <<: *process
    environment:
      <<: *environment
      EKGMORPH_AUTH: token
      EKGMORPH_TLS_CERT: /run/secrets/tls.crt
      EKGMORPH_TLS_KEY: /run/secrets/tls.key
    secrets: [tls.crt, tls.key]
    networks: [inside, outside]
    ports: ["50051:50051", "127.0.0.1:9090:9090"]

  worker:
    <<: *process
    command: [worker, --device, cpu]

  gpu-worker:
    <<: *process
    profiles: [gpu]
    image: ekgmorph-worker
    build: {context: .., dockerfile: deploy/Dockerfile, target: worker}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

secrets:
  tls.crt: {file: "${TLS_CERT:?give the service's certificate}"}
  tls.key: {file: "${TLS_KEY:?give its key, readable by user 10001}"}

networks:
  inside: {internal: true}
  outside:

volumes:
  ledger:
  store:
