apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: capi-hetzner
spec:
  groups:
    - name: capi-hetzner
      rules:
        - alert: HetznerOperatorAbsent
          expr: absent(capi_hetzner_leader == 1)
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: No capi-hetzner operator is running as the leader.
            description: No machine is provisioned and no kubelet certificate is approved. Run kubectl get pods -n caph-system.

        - alert: HetznerReconcileErrors
          expr: sum by (controller) (rate(capi_hetzner_reconcile_total{result="error"}[15m])) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.controller }} controller keeps failing.
            description: The Ready condition of the objects concerned, and the operator's log, give the error.

        # increase() misses a counter's first value, so the expression also matches a series that is new.
        - alert: HetznerCredentialsRejected
          expr: |
            sum by (api) (increase(capi_hetzner_api_requests_total{status="401"}[15m])) > 0
            or sum by (api) (capi_hetzner_api_requests_total{status="401"}
              unless capi_hetzner_api_requests_total{status="401"} offset 15m)
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.api }} refused a credential."
            description: Run capi-hetzner doctor. A refused Robot login is not tried again until its Secret changes.

        - alert: HetznerCloudBudgetLow
          expr: min by (secret) (capi_hetzner_request_budget_remaining{api="Cloud"}) < 360
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The Cloud project of Secret {{ $labels.secret }} has {{ $value }} requests left.
            description: Find what else uses the project's tokens, or raise --sync-period.

        - alert: HetznerRobotBudgetSpent
          expr: min by (secret, allowance) (capi_hetzner_request_budget_remaining{api="Robot"}) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Robot allows no more {{ $labels.allowance }} for Secret {{ $labels.secret }}.
            description: Hosts wait until it refills. Find what else uses the account.

        - alert: HetznerHostsFailed
          expr: max by (namespace) (capi_hetzner_hosts{state="failed"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Namespace {{ $labels.namespace }} has {{ $value }} failed hosts.
            description: kubectl get hetznerbaremetalhosts -o wide gives the cause and the remedy.

        - alert: HetznerHostsStuck
          expr: max by (namespace, state) (capi_hetzner_hosts{state=~"preparing|registering|pre-provisioning|image-installing|ensure-provisioned|deprovisioning"}) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Namespace {{ $labels.namespace }} has had hosts in state {{ $labels.state }} for an hour.
            description: kubectl get hetznerbaremetalhosts -o wide gives the reason.

        - alert: HetznerServerCancelled
          expr: max by (namespace, host, machine, paid_until) (capi_hetzner_host_cancelled{machine!=""}) > 0
          labels: {severity: warning}
          annotations:
            summary: The server of {{ $labels.namespace }}/{{ $labels.machine }} is cancelled, and paid until {{ $labels.paid_until }}.
            description: Withdraw the cancellation, or cordon the host {{ $labels.host }} and delete its Machine.

        - alert: HetznerHostsUnlisted
          expr: max by (namespace) (capi_hetzner_hosts{state="unlisted"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Robot does not list {{ $value }} free hosts of namespace {{ $labels.namespace }}.
            description: Correct the Robot login, or delete the hosts whose servers have gone.

        - alert: HetznerDiskFailing
          expr: max by (namespace, host, serial_number, model, problem) (capi_hetzner_disk_problem{problem!="Missing"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Disk {{ $labels.serial_number }} ({{ $labels.model }}) of {{ $labels.namespace }}/{{ $labels.host }} reports {{ $labels.problem }}.
            description: The host's condition DisksHealthy has the finding. Have Hetzner swap the disk.

        - alert: HetznerDiskMissing
          expr: max by (namespace, host, serial_number, model) (capi_hetzner_disk_problem{problem="Missing"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Disk {{ $labels.serial_number }} ({{ $labels.model }}) of {{ $labels.namespace }}/{{ $labels.host }} has vanished.
            description: Have Hetzner swap it. If it was taken out for good, name it in the host's annotation capi.syself.com/removed-disks.

        # From 100 %, HetznerDiskFailing takes over.
        - alert: HetznerDiskWearingOut
          expr: max by (namespace, host, serial_number, model) (capi_hetzner_disk_wear_ratio) >= 0.9 < 1
          for: 10m
          labels: {severity: info}
          annotations:
            summary: Disk {{ $labels.serial_number }} ({{ $labels.model }}) of {{ $labels.namespace }}/{{ $labels.host }} has used 90 % or more of its endurance.
            description: Plan a swap. The members of a mirror wear out together.

        - alert: HetznerRAIDDegraded
          expr: max by (namespace, host) (capi_hetzner_raid_arrays{state=~"Degraded|Failed"}) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: An array of {{ $labels.namespace }}/{{ $labels.host }} has lost a member.
            description: The host's condition RAIDHealthy names the array and the disk. Have Hetzner swap the disk.

        - alert: HetznerRAIDStillRebuilding
          expr: max by (namespace, host) (capi_hetzner_raid_arrays{state="Rebuilding"}) > 0
          for: 1d
          labels: {severity: warning}
          annotations:
            summary: An array of {{ $labels.namespace }}/{{ $labels.host }} has been rebuilding for a day.
            description: /proc/mdstat on the node has the speed and the time left. Take no other disk out meanwhile.

        - alert: HetznerDisksUnreadable
          expr: max by (namespace, host) (capi_hetzner_disk_health_unknown{reason!="DisksNotMonitored"}) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The disks of {{ $labels.namespace }}/{{ $labels.host }} have not been read for an hour.
            description: A failure would go unnoticed. The host's condition DisksHealthy gives the cause.

        - alert: HetznerRebuildFailed
          expr: max by (namespace, host) (capi_hetzner_host_rebuild{state="failed"}) > 0
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: The system of {{ $labels.namespace }}/{{ $labels.host }} was not rebuilt after a disk swap.
            description: The node is down, or runs with a disk less. The host's condition Ready or SystemDisksPresent gives the cause and the remedy.

        - alert: HetznerRebuildUnfinished
          expr: max by (namespace, host) (capi_hetzner_host_rebuild{state="running"}) > 0
          for: 12h
          labels: {severity: warning}
          annotations:
            summary: The node of {{ $labels.namespace }}/{{ $labels.host }} has been down for 12 hours while its RAID is rebuilt.
            description: The host's condition Ready has the progress. Large hard disks take longer than this.

        - alert: HetznerEraseFailed
          expr: max by (namespace, host) (capi_hetzner_host_erase{state="failed"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The erase of {{ $labels.namespace }}/{{ $labels.host }} has failed, or cannot begin.
            description: The server may still hold data, so do not cancel it. The host's condition DisksErased gives the cause and the remedy.

        # Overwriting the largest hard disks takes two days.
        - alert: HetznerEraseUnfinished
          expr: max by (namespace, host, state) (capi_hetzner_host_erase{state!="failed"}) > 0
          for: 3d
          labels: {severity: warning}
          annotations:
            summary: The erase of {{ $labels.namespace }}/{{ $labels.host }} has been {{ $labels.state }} for three days.
            description: The host's condition DisksErased has the progress, or names the machine that it waits for.

        - alert: HetznerVSwitchAddressesLow
          expr: sum by (namespace, vswitch) (capi_hetzner_ip_range_free_addresses) < 2
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Namespace {{ $labels.namespace }} has {{ $value }} free addresses on vSwitch {{ $labels.vswitch }}.
            description: Add a HetznerIPRange.

        - alert: HetznerFailoverIPDown
          expr: max by (cluster, address) (capi_hetzner_failover_ip_up) == 0
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: No control plane of {{ $labels.cluster }} answers at {{ $labels.address }}.
            description: The HetznerCluster's condition FailoverIPReady says why the address has not moved.

        - alert: HetznerFailoverIPFlapping
          expr: sum by (cluster) (increase(capi_hetzner_failover_ip_moves_total{reason="HolderNotAnswering"}[1h])) > 2.5
          labels: {severity: warning}
          annotations:
            summary: The failover address of {{ $labels.cluster }} keeps moving.
            description: Further moves are spaced out. The Events FailoverIPMoved name the servers that stopped answering.

        # A stalled PersistentVolume is looked at again every 30 minutes.
        - alert: HetznerVolumesStalled
          expr: |
            sum(increase(capi_hetzner_reconcile_total{controller=~"volumes|persistentvolume",result="stalled"}[45m]) > 0
              or (capi_hetzner_reconcile_total{controller=~"volumes|persistentvolume",result="stalled"} > 0
                unless capi_hetzner_reconcile_total offset 45m))
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A cluster's volumes have needed the administrator in the last 45 minutes.
            description: Each HetznerCluster's condition VolumesReady gives the cause and the remedy.

        - alert: HetznerResourcesLeaked
          expr: sum by (cluster, kind) (capi_hetzner_resources{state="leaked"}) > 0
          for: 6h
          labels: {severity: warning}
          annotations:
            summary: A {{ $labels.kind }} of {{ $labels.cluster }} has had no owner for six hours.
            description: Hetzner may still bill it. capi-hetzner inventory says whether it is in use, and how to remove it.

        - alert: HetznerKubeletCertificateDenied
          expr: |
            sum by (cluster) (increase(capi_hetzner_csr_decisions_total{decision="denied"}[30m])) > 0
            or sum by (cluster) (capi_hetzner_csr_decisions_total{decision="denied"}
              unless capi_hetzner_csr_decisions_total{decision="denied"} offset 30m) > 0
          labels: {severity: warning}
          annotations:
            summary: A node of {{ $labels.cluster }} asked for a name or address that is not its own.
            description: Run capi-hetzner explain-csr on the denied request to see which name or address.

        - alert: HetznerKubeletCertificatePending
          expr: max by (cluster) (capi_hetzner_csr_oldest_pending_age_seconds) > 900
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A node of {{ $labels.cluster }} has waited {{ $value | humanizeDuration }} for its certificate.
            description: kubectl logs and exec fail on that node. capi-hetzner explain-csr says which fact is missing.

        - alert: HetznerKubeletCertificateNotIssued
          expr: max by (cluster) (capi_hetzner_csr_unissued) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Nothing signs the approved certificate requests of {{ $labels.cluster }}.
            description: Check the signing flags of that cluster's kube-controller-manager.
