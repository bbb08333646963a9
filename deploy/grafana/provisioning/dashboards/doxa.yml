apiVersion: 1
providers:
  - name: Doxa
    type: file
    options: {path: /etc/grafana/dashboards}
