{{- if not .Values.redis.external.address }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-redis
spec:
  serviceName: {{ .Release.Name }}-redis
  selector:
    matchLabels: &labels
      {{- include "ekgmorph.labels" . | nindent 6 }}
      app.kubernetes.io/component: redis
  template:
    metadata:
      labels: *labels
    spec:
      {{- include "ekgmorph.pod" . | nindent 6 }}
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          command:
            - sh
            - -c
            - >-
              exec redis-server --bind 0.0.0.0 --port 6379 --dir /data --requirepass "$REDISCLI_AUTH"
              --appendonly yes --appendfsync always --maxmemory-policy noeviction --save ""
          env:
            - name: REDISCLI_AUTH
              {{- include "ekgmorph.password" . | nindent 14 }}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec: {command: [sh, -c, redis-cli -p 6379 ping | grep -q PONG]}
          {{- include "ekgmorph.confined" . | nindent 10 }}
          volumeMounts:
            - {name: ledger, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: ledger}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.redis.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources: {requests: {storage: {{ .Values.redis.size }}}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-redis
spec:
  clusterIP: None
  selector:
    {{- include "ekgmorph.labels" . | nindent 4 }}
    app.kubernetes.io/component: redis
  ports:
    - {name: redis, port: 6379}
{{- end }}
