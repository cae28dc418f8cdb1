# The service, Prometheus and Grafana, on this host's loopback. It needs no GPU; for one, add
# `-f docker-compose.gpu.yml`.
name: jointrank

x-guarded: &guarded
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  jointrank:
    <<: *guarded
    build: .
    image: jointrank
    pull_policy: build
    environment:
      JOINTRANK_WRITE_KEYS: ${JOINTRANK_WRITE_KEYS:?set it to a long random key, such as the output of openssl rand -hex 32}
      JOINTRANK_READ_KEYS:
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 30s

  prometheus:
    <<: *guarded
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *guarded
    image: grafana/grafana:12.1.1
    # Anyone who reaches it may look. There is no account, so there is no password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/jointrank.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]

volumes:
  data:
  prometheus:
