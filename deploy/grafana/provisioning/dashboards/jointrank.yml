apiVersion: 1
providers:
  - name: jointrank
    type: file
    options:
      path: /etc/grafana/dashboards
