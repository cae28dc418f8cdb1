apiVersion: apps/v1
kind: Deployment
metadata:
  name: jointrank
spec:
  # A data folder has one writer, so the old pod ends before the new one starts.
  replicas: 1
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # Otherwise the Service would set JOINTRANK_PORT to a tcp:// address.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: jointrank
          image: jointrank:0.1.0
          env:
            - name: JOINTRANK_ENGINE
              value: gpu
            - name: JOINTRANK_WRITE_KEYS
              valueFrom:
                secretKeyRef: {name: jointrank, key: write-keys}
            - name: JOINTRANK_READ_KEYS
              valueFrom:
                secretKeyRef: {name: jointrank, key: read-keys, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          # The first start on an empty volume compiles the engines.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # No CPU limit: throttling would stall events.
          resources:
            requests: {cpu: "2", memory: 6Gi, nvidia.com/gpu: 1}
            limits: {memory: 6Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: jointrank
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
