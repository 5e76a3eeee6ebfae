{{- if .Values.networkPolicy.enabled }}
{{- if and (or .Values.store.s3 .Values.redis.external.address) (not .Values.networkPolicy.egress) }}
{{- fail "S3 or an external Redis would be unreachable; add a rule to networkPolicy.egress" }}
{{- end }}
# Named ports, so each rule applies only to the pods that have that port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
spec:
  podSelector: &ours
    matchLabels:
      {{- include "ekgmorph.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: grpc}]
      from: {{ .Values.networkPolicy.callers | toJson }}
    - ports: [{port: monitor}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Values.networkPolicy.monitoringNamespace | quote }}
    - ports: [{port: redis}]
      from:
        - podSelector: *ours
        {{- if .Values.keda.enabled }}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Values.keda.namespace | quote }}
        {{- end }}
  egress:
    - ports: [{port: 6379}]
      to: [{podSelector: *ours}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
