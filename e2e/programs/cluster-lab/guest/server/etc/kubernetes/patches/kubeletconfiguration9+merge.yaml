# The kubelet has no cgroup controllers, may set no global sysctl, and sees the build machine's disk.
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
