name: stokehold
version: "0.1.0"
summary: An HPC workload manager that speaks Slurm's commands
description: |
  Stokehold's daemons, strictly confined. Jobs are started by the snap stokehold-helper,
  which also puts sbatch, srun, squeue and the other commands on the host.
license: Apache-2.0
base: core24
grade: devel
confinement: strict

# A service starts as root, and all but compute drop to this account themselves.
system-usernames:
  _daemon_: shared

plugs:
  helper:
    interface: dbus
    bus: system
    name: org.stokehold.Helper

# The configure hook enables the services that snap.mode names. The delay keeps a failing one
# under systemd's limit of five starts in ten seconds, past which it would stay down.
apps:
  stokehold:
    command: bin/stokehold
    plugs: [network]
  controller:
    command: bin/stokehold-daemon service controller
    daemon: simple
    install-mode: disable
    restart-delay: 2s
    plugs: [network, network-bind]
  dbd:
    command: bin/stokehold-daemon service dbd
    daemon: simple
    install-mode: disable
    restart-delay: 2s
    plugs: [network, network-bind]
  gateway:
    command: bin/stokehold-daemon service gateway
    daemon: simple
    install-mode: disable
    restart-delay: 2s
    plugs: [network, network-bind]
  compute:
    command: bin/stokehold-daemon service compute
    daemon: simple
    install-mode: disable
    restart-delay: 2s
    # opengl is the interface that shows the GPUs' drivers, and that connects by itself.
    # hardware-observe shows the processors' energy meters, once an administrator has connected it.
    plugs: [network, network-bind, opengl, hardware-observe, helper]

parts:
  stokehold:
    plugin: rust
    source: .
    override-build: |
      cargo build --release --locked -p stokehold
      "$CRAFT_PROJECT_DIR/snap/stage" stokehold target/release "$CRAFT_PART_INSTALL"
