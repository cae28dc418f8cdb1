apiVersion: apps/v1
kind: Deployment
metadata:
  name: jointrank
spec:
  template:
    spec:
      tolerations: null
      containers:
        - name: jointrank
          env:
            - name: JOINTRANK_ENGINE
              value: cpu
          resources:
            requests: {nvidia.com/gpu: null}
            limits: {nvidia.com/gpu: null}
