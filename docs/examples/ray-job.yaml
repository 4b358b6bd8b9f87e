apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
  namespace: team-a
spec:
  entrypoint: python /jobs/train.py
  rayClusterSpec:
    headGroupSpec:
      template:
        spec:
          containers:
            - name: head
              image: example/train:1
              resources:
                requests: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        numOfHosts: 2
        template:
          spec:
            containers:
              - name: worker
                image: example/train:1
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
