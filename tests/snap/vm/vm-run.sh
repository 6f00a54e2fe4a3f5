#!/bin/bash
# Boot the image (no network), run SCRIPT in it as root, print its output as it comes
# and exit with its status. Changes to the disk are thrown away.
#
# usage: vm-run.sh IMAGEDIR SCRIPT [FILE_OR_DIR...]
#   SCRIPT runs under bash in /share, which holds copies of the FILEs.
#   If it exits with 75, the guest reboots and runs it again. With 76, the script has arranged that reboot itself.
# env:   VM_TIMEOUT  seconds (default 900); exit 124 when exceeded
#        VM_OUT      folder that receives the guest's /share/out and the console log
#        VM_CPUS (2), VM_MEM (2048), VM_ACCEL (tcg; or kvm)
#        VM_PERSIST  1 keeps changes to the disk
# exit:  SCRIPT's status; 125 if the guest reported none
set -euo pipefail

[ $# -ge 2 ] || { echo "usage: vm-run.sh IMAGEDIR SCRIPT [FILE_OR_DIR...]" >&2; exit 125; }
image=$1 script=$2
shift 2

tmp=$(mktemp -d)
vm=
trap '[ -z "$vm" ] || kill "$vm" 2>/dev/null; rm -rf "$tmp"' EXIT
mkdir -p "$tmp/share/out"
cp "$script" "$tmp/share/.script"
[ $# -eq 0 ] || cp -r "$@" "$tmp/share/"
: >"$tmp/output"

snapshot=on
[ "${VM_PERSIST:-0}" = 0 ] || snapshot=off

# With a thread for each CPU, QEMU 7.2 can run a stale copy of code that the kernel has just patched: "Oops: int3".
accel=${VM_ACCEL:-tcg}
[ "$accel" != tcg ] || accel=tcg,thread=single

# Files travel over 9p, output over a virtio-serial port, kernel messages over ttyS0.
timeout "${VM_TIMEOUT:-900}" qemu-system-x86_64 \
    -nic none -nodefaults -display none \
    -accel "$accel" -smp "${VM_CPUS:-2}" -m "${VM_MEM:-2048}" \
    -kernel "$image/vmlinuz" -initrd "$image/initrd.img" \
    -append 'root=/dev/vda rw console=ttyS0 quiet mitigations=off fsck.mode=skip' \
    -drive "file=$image/disk.img,format=raw,if=virtio,cache=unsafe,snapshot=$snapshot" \
    -virtfs "local,path=$tmp/share,mount_tag=share,security_model=none" \
    -device virtio-rng-pci -device virtio-serial-pci \
    -chardev "file,id=output,path=$tmp/output,append=on" \
    -device virtserialport,chardev=output,name=output \
    -serial "file:$tmp/console.log" </dev/null &
vm=$!
# A guest that has panicked would spin until the time is up.
while kill -0 "$vm" 2>/dev/null; do
    ! grep -qs 'end Kernel panic' "$tmp/console.log" || kill "$vm"
    sleep 1
done &
tail -n +1 -s 0.2 -f --pid="$vm" "$tmp/output"
qemu_status=0
wait "$vm" || qemu_status=$?
vm=

if [ -n "${VM_OUT:-}" ]; then
    mkdir -p "$VM_OUT"
    cp -r "$tmp/share/out/." "$tmp/console.log" "$VM_OUT/"
fi
if [ -s "$tmp/share/.status" ]; then
    exit "$(cat "$tmp/share/.status")"
fi
echo "vm-run: no status from the guest (qemu: $qemu_status); end of its console:" >&2
tail -n 30 "$tmp/console.log" >&2 || true
[ "$qemu_status" -eq 124 ] && exit 124
exit 125
