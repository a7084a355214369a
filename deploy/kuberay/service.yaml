apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: strategy-search
spec:
  # SQLite needs a block volume. A network file system breaks its locks.
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 50Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: strategy-search
spec:
  # A home has one service, so the old pod must be gone before the new one starts.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: strategy-search }
  template:
    metadata:
      labels:
        app.kubernetes.io/name: strategy-search
        app.kubernetes.io/part-of: strategy-search
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Calls in flight get 15 s to be recorded.
      terminationGracePeriodSeconds: 45
      containers:
        - name: service
          image: strategy-search
          args: [serve, --host=0.0.0.0, --config=gemini, --daily-cap=50, --monthly-cap=500]
          env:
            - { name: RAY_HEAD, value: "episodes-head-svc:6379" }
          envFrom:
            - secretRef: { name: strategy-search }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 4Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: strategy-search }
        - name: shared-memory
          emptyDir: { medium: Memory, sizeLimit: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: strategy-search
spec:
  selector: { app.kubernetes.io/name: strategy-search }
  ports:
    - { name: http, port: 8000, targetPort: http }
