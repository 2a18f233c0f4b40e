apiVersion: v2
name: stand-in-cni
description: Stands for Cilium's chart, and takes the same two values.
version: 1.0.0
