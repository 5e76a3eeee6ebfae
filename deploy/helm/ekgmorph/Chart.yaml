apiVersion: v2
name: ekgmorph
description: The ekgmorph gRPC service, its GPU workers and their Redis.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
