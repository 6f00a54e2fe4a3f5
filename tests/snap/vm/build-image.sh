#!/bin/bash
# Build a throw-away Debian VM image in which real snapd installs locally packed
# snaps, with no Snap Store and no snapcraft.
#
# usage: build-image.sh OUTDIR          (as root)
# needs: mmdebstrap squashfs-tools e2fsprogs qemu-system-x86
# env:   SUITE           Debian suite (default trixie)
#        MIRROR          default: the Debian mirror in this machine's apt sources
#        KERNEL          stable (default) or backports (puts AppArmor labels on sockets)
#        EXTRA_PACKAGES  comma-separated extra packages for the guest
# makes: OUTDIR/{vmlinuz,initrd.img,disk.img}, for vm-run.sh
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
out=${1:?usage: build-image.sh OUTDIR}
suite=${SUITE:-trixie}
# shellcheck disable=SC2016
mirror=${MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
: "${mirror:?no Debian mirror known: run apt-get update, or set MIRROR}"

mkdir -p "$out"
out=$(cd "$out" && pwd)
work=$(mktemp -d "$out/work.XXXXXX")
chmod 755 "$work" # apt downloads as user _apt
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/rootfs base=$work/core24 stub=$work/snapd

# Same options as `snap pack`, but lzo: much cheaper than xz under emulation.
pack() { mksquashfs "$1" "$2" -noappend -comp lzo -no-fragments -all-root -no-xattrs -quiet -no-progress; }

echo "== guest root file system"
packages=systemd,systemd-sysv,udev,kmod,dbus,dbus-user-session,libpam-systemd,apparmor,snapd
packages+=,initramfs-tools,procps,iproute2,squashfs-tools,libnss-extrausers,python3,sudo
sources=("$mirror")
if [ "${KERNEL:-stable}" = backports ]; then
    packages+=,linux-image-amd64/$suite-backports
    sources+=("deb $mirror $suite-backports main")
else
    packages+=,linux-image-amd64
fi
# shellcheck disable=SC2016
mmdebstrap --variant=apt --include="$packages${EXTRA_PACKAGES:+,$EXTRA_PACKAGES}" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --setup-hook='mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
        echo MODULES=list >"$1/etc/initramfs-tools/conf.d/vm"
        printf "%s\n" virtio_pci virtio_blk ext4 crc32c_generic >"$1/usr/share/initramfs-tools/modules.d/vm"' \
    "$suite" "$root" "${sources[@]}"

echo "== files for the stand-in base snap"
mmdebstrap --variant=extract \
    --include=base-files,bash,dash,coreutils,grep,sed,libc-bin,libgcc-s1,util-linux \
    "$suite" "$base" "$mirror"

echo "== stand-in base snap"
# Named core24 so that the product's snap.yaml needs no test-only change. It holds
# Debian's libraries, not Ubuntu's: its glibc is newer than the real core24's.
rm -rf "$base"/usr/share/{doc,man,locale,info} "$base"/var/{cache,lib}/apt "${base:?}"/dev/*
# snap-confine bind-mounts over each of these, so they must exist.
mkdir -p "$base"/{meta,dev,etc,home,root,proc,sys,tmp,run,media,mnt,snap} \
    "$base"/var/{snap,tmp,log,lib/snapd,lib/extrausers} "$base"/usr/{src,lib/{snapd,modules,firmware}}
ln -s ../lib/snapd/snapctl "$base/usr/bin/snapctl" # hooks find it through PATH
rm -rf "$base/var/run"
ln -s /run "$base/var/run" # glibc (nscd) and D-Bus clients still use this path
printf '%s: files\n' passwd group shadow hosts >"$base/etc/nsswitch.conf"
cat >"$base/meta/snap.yaml" <<YAML
name: core24
version: "0-standin"
summary: Stand-in base for offline tests
type: base
YAML
mkdir -p "$root/var/cache/standin"
pack "$base" "$root/var/cache/standin/core24.snap"

echo "== stub snapd snap"
# snapd will not install an app until a snap called "snapd" is present, and hangs the
# system slots (network, ...) on it. This one has no binaries, so Debian's snapd keeps
# running; snapd reads only these two files from it.
install -D -m644 -t "$stub/usr/lib/snapd" "$root/usr/lib/snapd/info"
install -D -m644 -t "$stub/etc/apparmor.d" "$root"/etc/apparmor.d/usr.lib.snapd.snap-confine*
mkdir "$stub/meta"
cat >"$stub/meta/snap.yaml" <<YAML
name: snapd
version: "0-stub"
summary: Stub that satisfies snapd's prerequisite check
type: snapd
YAML
pack "$stub" "$root/var/cache/standin/snapd.snap"

echo "== guest configuration"
echo snapvm >"$root/etc/hostname"
echo '127.0.0.1 localhost snapvm' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
echo '/dev/vda / ext4 rw,noatime 0 0' >"$root/etc/fstab"
echo SNAP_REEXEC=0 >>"$root/etc/environment"
# Debian's hundred desktop AppArmor profiles only slow the boot.
find "$root/etc/apparmor.d" -maxdepth 1 -type f ! -name '*snap-confine*' -delete
install -m755 "$here/guest/vm-agent" "$root/usr/local/sbin/"
install -m644 "$here/guest/vm-agent.service" "$root/etc/systemd/system/"
SYSTEMD_LOG_LEVEL=err chroot "$root" systemctl --quiet enable vm-agent.service
SYSTEMD_LOG_LEVEL=err chroot "$root" systemctl --quiet mask serial-getty@ttyS0.service getty-static.service \
    getty@tty1.service apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer

cp "$root"/boot/vmlinuz-* "$out/vmlinuz"
cp "$root"/boot/initrd.img-* "$out/initrd.img"
rm -f "$out/disk.img"
mkfs.ext4 -q -d "$root" "$out/disk.img" 4G

echo "== first boot: install the two stand-in snaps"
VM_PERSIST=1 "$here/vm-run.sh" "$out" "$here/guest/provision.sh"
