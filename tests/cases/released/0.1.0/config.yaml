version: 1
queues:
  builtin:
    capacity: {cpu: 15500m}
