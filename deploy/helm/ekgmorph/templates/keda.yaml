{{- if .Values.keda.enabled }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .Release.Name }}-worker
spec:
  scaleTargetRef: {name: {{ .Release.Name }}-worker}
  minReplicaCount: {{ .Values.keda.minWorkers }}
  maxReplicaCount: {{ .Values.keda.maxWorkers }}
  pollingInterval: 5
  cooldownPeriod: {{ .Values.keda.cooldownSeconds }}
  triggers:
    # The ledger's set of unfinished chunks. Celery's own list leaves out running work.
    - type: redis
      metadata:
        address: {{ include "ekgmorph.redisAddress" . | quote }}
        enableTLS: {{ include "ekgmorph.redisTls" . | default "false" | quote }}
        listName: ekgmorph:unfinished
        listLength: {{ .Values.keda.chunksPerWorker | quote }}
      authenticationRef: {name: {{ .Release.Name }}-redis}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ .Release.Name }}-redis
spec:
  secretTargetRef:
    - {parameter: password, name: {{ .Values.redis.passwordSecret | quote }}, key: password}
    {{- with .Values.redis.external.caSecret }}
    - {parameter: ca, name: {{ . | quote }}, key: ca.crt}
    {{- end }}
{{- end }}
