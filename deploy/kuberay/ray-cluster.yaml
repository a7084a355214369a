apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: episodes
spec:
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      disable-usage-stats: "true"
      # Saying that there is no TPU keeps Ray from asking a metadata service about one.
      resources: &no-tpu '"{\"TPU\": 0}"'
    template:
      metadata: &labels
        labels: { app.kubernetes.io/part-of: strategy-search }
      spec:
        securityContext: &pod-security
          runAsNonRoot: true
          runAsUser: 10001
          seccompProfile: { type: RuntimeDefault }
        automountServiceAccountToken: false
        containers:
          - name: ray-head
            image: strategy-search
            env: &ray-token
              - name: RAY_AUTH_TOKEN
                valueFrom: { secretKeyRef: { name: strategy-search, key: RAY_AUTH_TOKEN } }
            securityContext: &container-security
              allowPrivilegeEscalation: false
              capabilities: { drop: [ALL] }
            resources:
              requests: { cpu: "1", memory: 4Gi }
              limits: { cpu: "2", memory: 4Gi }
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 1
      maxReplicas: 16
      rayStartParams:
        resources: *no-tpu
      template:
        metadata: *labels
        spec:
          securityContext: *pod-security
          automountServiceAccountToken: false
          containers:
            - name: ray-worker
              image: strategy-search
              env: *ray-token
              securityContext: *container-security
              resources:
                requests: { cpu: "2", memory: 4Gi }
                limits: { cpu: "2", memory: 4Gi }
