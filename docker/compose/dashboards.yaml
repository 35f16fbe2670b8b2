apiVersion: 1
providers:
  - name: evalfleet
    type: file
    options: {path: /dashboards}
