apiVersion: v2
name: batchgate
description: Queues unedited Spark and Ray jobs as gangs of their true size.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
keywords: [spark, ray, kueue, volcano, gang-scheduling]
