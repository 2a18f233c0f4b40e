import { DISKS_CONDITION } from '../../api/disk-health.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { diskFindings, healthOf, raidFindings } from '../../domain/hosts/disk-findings.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { titleOf } from '../../operator/messages.ts';
import { type Examination, remedyFor } from './examination.ts';

const CHECK = 'Disks';

/** It goes by each host's last reading, so a node that has since fallen silent does not hide a finding. */
export function checkDiskHealth(exam: Examination): void {
  const { hosts } = exam.objects;
  const before = exam.findings.length;
  for (const host of hosts) checkHost(exam, host);
  const healthy = hosts.filter((host) => conditionOf(host, DISKS_CONDITION)?.status === 'True').length;
  if (healthy === 0 || exam.findings.length > before) return;
  const rest = healthy < hosts.length ? ". The others' are not monitored" : '';
  exam.note(CHECK, 'ok', `${healthy} of ${hosts.length} hosts have healthy disks${rest}`);
}

function checkHost(exam: Examination, host: HetznerBareMetalHost): void {
  const health = healthOf(host);
  const subject = `${titleOf(host)} (server ${host.spec.serverID})`;
  for (const { reason, message } of [...diskFindings(health), ...raidFindings(health)])
    exam.note(CHECK, 'problem', `${subject} reports ${reason}. ${message}`, remedyFor(reason));
  const { status, reason, message } = conditionOf(host, DISKS_CONDITION) ?? {};
  if (status === 'Unknown' && reason !== 'DisksNotMonitored')
    exam.note(CHECK, 'warning', `${subject} reports ${reason}. ${message}`, remedyFor(reason));
}
