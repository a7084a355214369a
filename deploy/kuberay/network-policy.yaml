# Ray's ports run code for whoever holds its token, so only the cluster's own pods may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: strategy-search
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/part-of: strategy-search }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/part-of: strategy-search }
    - ports:
        - { port: 8000 }
