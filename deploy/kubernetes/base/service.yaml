apiVersion: v1
kind: Service
metadata:
  name: jointrank
spec:
  ports:
    - {name: http, port: 8000, targetPort: http}
