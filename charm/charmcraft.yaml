name: stokehold
type: charm
title: Stokehold
summary: An HPC workload manager that speaks Slurm's commands
description: |
  Installs Stokehold's two snaps, and makes the machine a controller, a dbd, a compute node or a login host.
  Each compute application is a partition.

base: ubuntu@24.04
platforms:
  amd64:
assumes:
  - juju >= 3.4

parts:
  charm:
    plugin: charm
    source: .

resources:
  stokehold:
    type: file
    filename: stokehold.snap
    description: The daemons' snap, from `snap/pack`. An empty file leaves it to `channel`.
  stokehold-helper:
    type: file
    filename: stokehold-helper.snap
    description: The helper's snap, from `snap/pack`. An empty file leaves it to `channel`.

config:
  options:
    mode:
      type: string
      default: ""
      description: The units' roles, between commas, of controller, dbd, compute and login; or `all`.
    channel:
      type: string
      default: ""
      description: The store's channel, for a snap that has no resource.
    settings:
      type: string
      default: ""
      description: "Settings of the snap stokehold, as YAML, such as `partitions.gpu.max-time: 2d`."
    helper-settings:
      type: string
      default: ""
      description: "Settings of the snap stokehold-helper, as YAML, such as `min-uid: 500`."
    database-name:
      type: string
      default: ""
      description: The database that a new relation asks for. Empty is `stokehold_` and the application's name.
    drain-timeout:
      type: int
      default: 3600
      description: How many seconds a node that is being removed waits for its jobs.

provides:
  cluster:
    interface: stokehold_cluster
    optional: true
  cos-agent:
    interface: cos_agent
    limit: 1
    optional: true

requires:
  controller:
    interface: stokehold_cluster
    limit: 1
    optional: true
  mysql:
    interface: mysql_client
    limit: 1
    optional: true
  postgresql:
    interface: postgresql_client
    limit: 1
    optional: true

peers:
  peers:
    interface: stokehold_peers

actions:
  drain:
    description: Let nodes finish their jobs, and give them no more.
    params:
      nodes:
        type: string
        description: A host list, on a controller or login unit. The default is this unit's node.
      reason:
        type: string
        default: drained through Juju
        minLength: 1
        description: What `sinfo -R` shows.
    additionalProperties: false
  resume:
    description: Put nodes back in service. Run it on a controller or login unit.
    params:
      nodes:
        type: string
        description: A host list. The default is this unit's node.
    additionalProperties: false
  token:
    description: Make a join token for a host that Juju does not manage. Run it on a controller or login unit.
    params:
      role:
        type: string
        description: compute, login, dbd or controller, or several between commas.
      many:
        type: boolean
        default: false
        description: Let any number of hosts use it.
      expires:
        type: string
        default: 1d
        description: How long it can be used, or `never`.
    required: [role]
    additionalProperties: false
  backup:
    description: Copy this unit's journal and accounts to a file on its machine.
    params:
      path:
        type: string
        description: An absolute path. The default is a new file in /var/backups.
      only:
        type: string
        enum: [journal, accounts]
        description: Only one of the two.
    additionalProperties: false
  show-config:
    description: Show each setting's value, and where it came from. Secrets are hidden.
    additionalProperties: false
