# For PostgreSQL, Kafka and S3 that are run elsewhere. Put your own in place of each example, here and in network.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lastgood
resources: [../../base, network.yaml, backups.yaml]
images:
  - {name: lastgood, newName: registry.example.com/lastgood, newTag: 0.2.0}
configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - LASTGOOD_PUBLIC_URL=https://lastgood.example.com
      - LASTGOOD_ADMIN_EMAIL=admin@example.com
      - LASTGOOD_EMAIL_FROM=Lastgood <lastgood@example.com>
      # Where the Gateway's pods are.
      - LASTGOOD_TRUSTED_PROXIES=10.244.0.0/16
      - LASTGOOD_KAFKA_SERVERS=kafka-1.example.com:9096,kafka-2.example.com:9096,kafka-3.example.com:9096
      - LASTGOOD_KAFKA_REPLICAS=3
      - LASTGOOD_KAFKA_TOPIC_PREFIX=lastgood
      - LASTGOOD_STORE_URL=s3://example-lastgood/store
      - LASTGOOD_S3_REGION=us-east-1
  - name: kafka
    literals:
      - LASTGOOD_KAFKA_SECURITY_PROTOCOL=SASL_SSL
      - LASTGOOD_KAFKA_SASL_MECHANISM=SCRAM-SHA-512
      - LASTGOOD_KAFKA_CA_FILE=/etc/lastgood/kafka.pem
  - name: backups
    literals:
      - BACKUPS=s3://example-lastgood-backups/nightly
patches:
  - target: {kind: HTTPRoute}
    patch: |
      - {op: replace, path: /spec/parentRefs/0, value: {name: public, namespace: gateways, sectionName: https}}
      - {op: replace, path: /spec/hostnames/0, value: lastgood.example.com}
  - target: {labelSelector: uses.lastgood/kafka}
    path: kafka.yaml
  - target: {labelSelector: uses.lastgood/postgres}
    path: authorities.yaml
  - target: {kind: Deployment, labelSelector: uses.lastgood/postgres}
    patch: |
      - op: add
        path: /spec/template/spec/initContainers/0/volumeMounts/-
        value: {name: authorities, mountPath: /etc/lastgood, readOnly: true}
