/* A mock of NVIDIA's management library. Each call reads the file STATE afresh, whose lines are:
 *
 *   gpu BUS MINOR UUID MEGABYTES PERCENT USED_MEGABYTES ok|lost|mig MODEL
 *   link BUS PEER_BUS                  a peer of 255 is an NVSwitch
 *   mig BUS GPU_INSTANCE UUID MEGABYTES PROFILE
 *   process UUID PID PERCENT MEGABYTES
 *   hang                               no call returns while this is there
 *   crash                              any call ends the process
 *   mismatch                           the library does not start
 *
 * To check it against the real header, compile it with `-include nvml.h`.
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifndef NVML_API_VERSION
typedef unsigned long long wide;
typedef int nvmlReturn_t, nvmlEnableState_t, nvmlIntNvLinkDeviceType_t;
typedef void *nvmlDevice_t;
typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char busId[32]; } nvmlPciInfo_t;
typedef struct { unsigned version; wide total, reserved, free, used; } nvmlMemory_v2_t;
typedef struct { unsigned gpu, memory; } nvmlUtilization_t;
typedef struct { unsigned pid; wide usedGpuMemory; unsigned instance, compute; } nvmlProcessInfo_t;
typedef struct { unsigned pid; wide timeStamp; unsigned smUtil, memory, encoder, decoder; } nvmlProcessUtilizationSample_t;
#define nvmlMemory_v2 (sizeof(nvmlMemory_v2_t) | 2 << 24)
#endif

enum { OK = 0, INVALID = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, LOST = 15, MISMATCH = 18, MOST = 64, SWITCH = 255 };

/* An instance has its GPU's bus, and a number above 0. */
static struct device { unsigned bus, instance, minor, megabytes, percent, used; char uuid[96], state[8], name[96]; } devices[MOST];
static struct { unsigned bus, peer; } links[MOST];
static struct { unsigned pid, percent, megabytes; char uuid[96]; } processes[MOST];
static unsigned device_count, link_count, process_count, is_mismatched;

static int read_line(const char *line) {
    struct device *d = &devices[device_count];
    memset(d, 0, sizeof *d);
    if (sscanf(line, "gpu %u %u %95s %u %u %u %7s %95[^\n]", &d->bus, &d->minor, d->uuid, &d->megabytes, &d->percent,
               &d->used, d->state, d->name) == 8)
        device_count++;
    else if (sscanf(line, "mig %u %u %95s %u %95[^\n]", &d->bus, &d->instance, d->uuid, &d->megabytes, d->name) == 5)
        device_count++;
    else if (sscanf(line, "link %u %u", &links[link_count].bus, &links[link_count].peer) == 2)
        link_count++;
    else if (sscanf(line, "process %95s %u %u %u", processes[process_count].uuid, &processes[process_count].pid,
                    &processes[process_count].percent, &processes[process_count].megabytes) == 4)
        process_count++;
    if (strcmp(line, "crash\n") == 0) _exit(1);
    is_mismatched |= strcmp(line, "mismatch\n") == 0;
    return strcmp(line, "hang\n") == 0;
}

static void load(void) {
    for (;; usleep(20000)) {
        char line[256];
        int hangs = 0;
        FILE *file = fopen(STATE, "r");
        device_count = link_count = process_count = is_mismatched = 0;
        if (!file) return;
        while (fgets(line, sizeof line, file)) hangs |= read_line(line);
        fclose(file);
        if (!hangs) return;
    }
}

static nvmlDevice_t handle(const struct device *d) { return (nvmlDevice_t)(uintptr_t)(d->bus << 8 | d->instance); }

static struct device *find(nvmlDevice_t wanted) {
    load();
    for (struct device *d = devices; d < devices + device_count; d++)
        if (handle(d) == wanted && strcmp(d->state, "lost") != 0) return d;
    return NULL;
}

#define FIND struct device *d = find(device); if (!d) return LOST

nvmlReturn_t nvmlInit_v2(void) { load(); return is_mismatched ? MISMATCH : OK; }
nvmlReturn_t nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(nvmlReturn_t status) { return (int)status == MISMATCH ? "Driver/library version mismatch" : "Error"; }

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    load();
    *count = 0;
    for (unsigned i = 0; i < device_count; i++) *count += !devices[i].instance;
    return OK;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    load();
    for (unsigned i = 0; i < device_count; i++)
        if (!devices[i].instance && index-- == 0) return *device = handle(&devices[i]), OK;
    return INVALID;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) { FIND; snprintf(name, length, "%s", d->name); return OK; }
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) { FIND; snprintf(uuid, length, "%s", d->uuid); return OK; }
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor) { FIND; *minor = d->minor; return OK; }
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) { FIND; *pci = (nvmlPciInfo_t){.bus = d->bus}; return OK; }
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) { FIND; *id = d->instance; return OK; }
nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned *id) { FIND; *id = 0; return OK; }
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) { FIND; *count = 7; return OK; }

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    FIND;
    if (memory->version != nvmlMemory_v2) return INVALID;
    memory->total = (uint64_t)d->megabytes << 20;
    memory->used = (uint64_t)d->used << 20;
    return OK;
}

static int is_divided(const struct device *d) { return d->instance || strcmp(d->state, "mig") == 0; }

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    FIND;
    *rates = (nvmlUtilization_t){.gpu = d->percent};
    return is_divided(d) ? NOT_SUPPORTED : OK;
}

/* It has drawn a joule for each megabyte that is in use. */
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *millijoules) {
    FIND;
    *millijoules = d->used * 1000ULL;
    return d->instance ? NOT_SUPPORTED : OK;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *mode, unsigned *pending) { FIND; *mode = *pending = is_divided(d); return OK; }

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *instance) {
    FIND;
    for (unsigned i = 0; i < device_count; i++)
        if (devices[i].instance && devices[i].bus == d->bus && index-- == 0) return *instance = handle(&devices[i]), OK;
    return NOT_FOUND;
}

/* 0 if the GPU has no such link. */
static unsigned peer(const struct device *d, unsigned link) {
    for (unsigned i = 0; i < link_count; i++)
        if (links[i].bus == d->bus && link-- == 0) return links[i].peer;
    return 0;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *is_up) { FIND; *is_up = peer(d, link) != 0; return OK; }

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t *type) {
    FIND;
    *type = peer(d, link) == SWITCH ? 2 : 0;
    return OK;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci) {
    FIND;
    *pci = (nvmlPciInfo_t){.bus = peer(d, link)};
    return OK;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *list) {
    FIND;
    unsigned found = 0;
    for (unsigned i = 0; i < process_count && found < *count; i++)
        if (strcmp(processes[i].uuid, d->uuid) == 0)
            list[found++] = (nvmlProcessInfo_t){.pid = processes[i].pid, .usedGpuMemory = (uint64_t)processes[i].megabytes << 20};
    *count = found;
    return OK;
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *list, unsigned *count,
                                             unsigned long long since) {
    FIND;
    unsigned found = 0;
    if (is_divided(d)) return NOT_SUPPORTED;
    for (unsigned i = 0; i < process_count && found < *count; i++)
        if (strcmp(processes[i].uuid, d->uuid) == 0 && processes[i].percent)
            list[found++] = (nvmlProcessUtilizationSample_t){.pid = processes[i].pid, .timeStamp = since + 1, .smUtil = processes[i].percent};
    *count = found;
    return found ? OK : NOT_FOUND;
}
