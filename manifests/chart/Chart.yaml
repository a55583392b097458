apiVersion: v2
name: fairtime
description: Budgets of GPU time for teams on Kubernetes with Kueue
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [gpu, kueue, fair-share]
annotations:
  licenses: Apache-2.0
