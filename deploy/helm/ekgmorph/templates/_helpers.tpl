{{- define "ekgmorph.labels" -}}
app.kubernetes.io/name: ekgmorph
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ekgmorph.redisAddress" -}}
{{ .Values.redis.external.address | default (printf "%s-redis.%s.svc:6379" .Release.Name .Release.Namespace) }}
{{- end }}

{{- define "ekgmorph.redisTls" -}}
{{ if and .Values.redis.external.address .Values.redis.external.tls }}true{{ end }}
{{- end }}

{{- define "ekgmorph.password" -}}
valueFrom:
  secretKeyRef:
    name: {{ required "set redis.passwordSecret" .Values.redis.passwordSecret | quote }}
    key: password
{{- end }}

{{- define "ekgmorph.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "ekgmorph.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What the service's container and a worker's share. It ends inside `env`. */}}
{{- define "ekgmorph.container" -}}
{{ include "ekgmorph.confined" . }}
startupProbe:
  httpGet: {path: /livez, port: monitor}
  periodSeconds: 5
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /livez, port: monitor}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: monitor}
  timeoutSeconds: 10
  periodSeconds: 5
{{- with .Values.store.s3Secret }}
envFrom:
  - secretRef: {name: {{ . | quote }}}
{{- end }}
env:
  - name: EKGMORPH_REDIS_URL
    value: redis{{ if include "ekgmorph.redisTls" . }}s{{ end }}://{{ include "ekgmorph.redisAddress" . }}/0
  - name: EKGMORPH_REDIS_PASSWORD
    {{- include "ekgmorph.password" . | nindent 4 }}
  {{- if .Values.redis.external.caSecret }}
  - {name: EKGMORPH_REDIS_CA, value: /redis-ca/ca.crt}
  {{- end }}
  - {name: EKGMORPH_STORE, value: {{ .Values.store.s3 | default "/store" | quote }}}
  {{- range $name, $value := .Values.settings }}
  - {name: {{ $name | quote }}, value: {{ $value | toJson | trimAll "\"" | quote }}}
  {{- end }}
{{- end }}

{{- define "ekgmorph.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if not .Values.store.s3 }}
- {name: store, mountPath: /store}
{{- end }}
{{- if .Values.archivesClaim }}
- {name: archives, mountPath: /archives, readOnly: true}
{{- end }}
{{- if .Values.redis.external.caSecret }}
- {name: redis-ca, mountPath: /redis-ca, readOnly: true}
{{- end }}
{{- end }}

{{- define "ekgmorph.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- if not .Values.store.s3 }}
- {name: store, persistentVolumeClaim: {claimName: {{ .Release.Name }}-store}}
{{- end }}
{{- with .Values.archivesClaim }}
- {name: archives, persistentVolumeClaim: {claimName: {{ . | quote }}, readOnly: true}}
{{- end }}
{{- with .Values.redis.external.caSecret }}
- {name: redis-ca, secret: {secretName: {{ . | quote }}}}
{{- end }}
{{- end }}
