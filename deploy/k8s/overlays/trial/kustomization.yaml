# One replica of everything, with its own PostgreSQL, Kafka and S3. Nothing is encrypted or replicated.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lastgood-trial
resources: [../../base, dependencies]
images:
  - {name: lastgood, newTag: 0.2.0}
configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - LASTGOOD_PUBLIC_URL=http://localhost:8700
      - LASTGOOD_KAFKA_SERVERS=kafka:9092
      - LASTGOOD_STORE_URL=s3://lastgood/store
      - LASTGOOD_S3_ENDPOINT=http://s3:8333
      - LASTGOOD_CACHE_MB=1024
      - LASTGOOD_FILTERED_COPIES_MB=1024
patches:
  # It is reached by port-forward, and needs no Gateway or metrics server.
  - target: {kind: HTTPRoute|HorizontalPodAutoscaler|PodDisruptionBudget}
    patch: |
      {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
  # Small enough for one node.
  - target: {kind: Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources/requests
        value: {cpu: 50m, memory: 256Mi, ephemeral-storage: 64Mi}
