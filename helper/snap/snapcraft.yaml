name: stokehold-helper
version: "0.1.0"
summary: Starts Stokehold's jobs as their users
description: |
  The one part of Stokehold that runs outside confinement: a job must become any user that the
  host knows, and reach that user's files. It also copies the commands to /usr/local.
license: Apache-2.0
base: core24
grade: devel
confinement: classic

slots:
  helper:
    interface: dbus
    bus: system
    name: org.stokehold.Helper

apps:
  helper:
    command: bin/stokehold-helper-hook service
    daemon: simple
    restart-delay: 2s
    slots: [helper]

parts:
  stokehold-helper:
    plugin: rust
    # The workspace's root, where snap/craft puts this file.
    source: .
    # The programs must keep the host's glibc, which loads the host's NSS modules.
    build-attributes: [no-patchelf]
    override-build: |
      cargo build --release --locked -p stokehold
      "$CRAFT_PROJECT_DIR/snap/check-glibc" target/release
      "$CRAFT_PROJECT_DIR/snap/stage" stokehold-helper target/release "$CRAFT_PART_INSTALL"
