apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namePrefix: ingest-
labels:
  - pairs: {app.kubernetes.io/name: ingest}
    includeSelectors: true
resources: [../../parts/service]
components: [../../parts/database, ../../parts/store]
transformers: [../../parts/database-url]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: svc}
      spec:
        template:
          spec:
            containers:
              - name: lastgood
                resources:
                  requests: {memory: 2Gi}
                  limits: {memory: 9Gi}
