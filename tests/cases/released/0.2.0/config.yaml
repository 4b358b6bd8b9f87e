# Every key that 0.2.0 knows. The queues are those of tests/tests/upgrade/namespaces.rs.
version: 1
queues:
  builtin:
    capacity: {cpu: 15500m}
  builtin-held:
    capacity: {cpu: 3, memory: 16Gi, pods: 10, nvidia.com/gpu: 1}
  builtin-quota: {}
  builtin-room: {}
  builtin-ample: {}
  night:
    paused: true
rapidsProfiles:
  sliced:
    images: ["*rapids*", "*gpu*"]
    classPath: /opt/rapids/*
    discoveryScript: /opt/rapids/getGpusResources.sh
    resource: nvidia.com/mig-1g.5gb
    pinnedPool: 512m
    sparkConf: {spark.rapids.sql.explain: NOT_ON_GPU}
    tolerations:
      - {key: pool, operator: Equal, value: mig, effect: NoExecute, tolerationSeconds: 60}
    nodeSelector: {pool: mig}
    runtimeClassName: nvidia
    env: {CUDF_SPILL: "on"}
# Neither the namespace nor the Secret exists, so the site is only read, and never called.
sites:
  campus:
    backend: slurm
    namespaces: [campus]
    host: login.invalid
    port: 2222
    hostKey: ssh-ed25519 AAAA
    user: spark
    keySecret: campus-key
    workDir: /shared/work
    sparkHome: /shared/spark
    account: physics
    timeLimitMinutes: 120
    scratchDir: /scratch
    paths: {/jobs: /shared/jobs}
