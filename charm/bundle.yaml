# A whole cluster. docs/admin/juju.md says how to make the three files that it names.
name: stokehold
default-base: ubuntu@24.04

applications:
  controller:
    charm: ./stokehold_amd64.charm
    num_units: 2
    resources: &snaps
      stokehold: ./stokehold.snap
      stokehold-helper: ./stokehold-helper.snap
    options:
      mode: controller
  dbd:
    charm: ./stokehold_amd64.charm
    num_units: 1
    resources: *snaps
    options:
      mode: dbd
  login:
    charm: ./stokehold_amd64.charm
    num_units: 1
    resources: *snaps
    options:
      mode: login
  batch:
    charm: ./stokehold_amd64.charm
    num_units: 2
    resources: *snaps
    options:
      mode: compute
  postgresql:
    charm: postgresql
    channel: 16/stable
    num_units: 1

relations:
  - [controller:cluster, dbd:controller]
  - [controller:cluster, login:controller]
  - [controller:cluster, batch:controller]
  - [controller:postgresql, postgresql:database]
  - [dbd:postgresql, postgresql:database]
