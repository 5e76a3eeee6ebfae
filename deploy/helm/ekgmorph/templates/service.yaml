apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-service
spec:
  replicas: {{ .Values.service.replicas }}
  selector:
    matchLabels: &labels
      {{- include "ekgmorph.labels" . | nindent 6 }}
      app.kubernetes.io/component: service
  template:
    metadata:
      labels: *labels
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      {{- include "ekgmorph.pod" . | nindent 6 }}
      containers:
        - name: service
          image: {{ required "set service.image" .Values.service.image | quote }}
          args: [serve]
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: monitor, containerPort: 9090}
          # Time for new calls to stop arriving, before the service stops taking them.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {{ .Values.service.resources | toJson }}
          {{- include "ekgmorph.container" . | nindent 10 }}
            - {name: EKGMORPH_TLS_CERT, value: /tls/tls.crt}
            - {name: EKGMORPH_TLS_KEY, value: /tls/tls.key}
            - {name: EKGMORPH_AUTH, value: {{ .Values.service.auth | quote }}}
            {{- if eq .Values.service.auth "certificate" }}
            - {name: EKGMORPH_CLIENT_CA, value: /tls/ca.crt}
            {{- end }}
            {{- if .Values.archivesClaim }}
            - {name: EKGMORPH_ARCHIVE_ROOTS, value: /archives}
            {{- end }}
            - {name: EKGMORPH_TRUST_REDIS, value: {{ .Values.redis.external.trusted | quote }}}
          volumeMounts:
            {{- include "ekgmorph.mounts" . | nindent 12 }}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        {{- include "ekgmorph.volumes" . | nindent 8 }}
        - name: tls
          secret:
            secretName: {{ required "set service.tlsSecret" .Values.service.tlsSecret | quote }}
            defaultMode: 288  # 0440
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    {{- include "ekgmorph.labels" . | nindent 4 }}
    app.kubernetes.io/component: service
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
{{- if not .Values.store.s3 }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-store
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteMany]
  {{- with .Values.store.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources: {requests: {storage: {{ .Values.store.size }}}}
{{- end }}
