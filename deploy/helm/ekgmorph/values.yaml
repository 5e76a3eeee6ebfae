service:
  image: ""  # required: built from deploy/Dockerfile, target `service`
  replicas: 2
  tlsSecret: ""  # required: a Secret with tls.crt and tls.key, and ca.crt for certificate auth
  auth: token  # or certificate
  resources:
    requests: {cpu: "1", memory: 1Gi}

worker:
  image: ""  # required: target `worker`, or the service's image when gpu is false
  gpu: true  # one GPU for each worker
  replicas: 1  # when keda.enabled is false
  drainSeconds: 60
  resources:
    requests: {cpu: "2", memory: 2Gi}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

redis:
  passwordSecret: ""  # required: a Secret with the key `password`
  # The chart runs a persistent Redis unless external.address is set.
  image: redis:8
  size: 10Gi
  storageClass: ""
  external:
    address: ""  # HOST:PORT
    tls: true
    caSecret: ""  # a Secret with ca.crt, if a private authority signed its certificate
    trusted: false  # vouch for a managed Redis that refuses CONFIG GET

store:
  # The chart makes a ReadWriteMany volume unless s3 is set.
  size: 100Gi
  storageClass: ""
  s3: ""  # s3://bucket/prefix
  s3Secret: ""  # a Secret of AWS_* variables

# An existing volume claim of recordings, mounted read-only at /archives as the archive root.
archivesClaim: ""

# Any other setting, such as EKGMORPH_RETENTION_HOURS: "720".
settings: {}

keda:
  enabled: true
  namespace: keda
  minWorkers: 0
  maxWorkers: 8
  chunksPerWorker: 200
  cooldownSeconds: 600

networkPolicy:
  enabled: true
  callers: []  # peers that may reach the gRPC port; empty allows any
  monitoringNamespace: monitoring
  egress: []  # rules that reach S3 or an external Redis
