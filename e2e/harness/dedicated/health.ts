// What a server's tools say of its disks' health.

interface SataDisk {
  serialNumber: string;
  model: string;
  isFailing?: boolean;
  pendingSectors?: number;
}

/** As `smartctl --json --info --health --attributes` prints it for a SATA disk. */
export function smartReport({ serialNumber, model, isFailing = false, pendingSectors = 0 }: SataDisk): string {
  const attribute = (id: number, name: string, raw: number, hasFailed = false): object => ({
    id,
    name,
    value: hasFailed ? 1 : 100,
    thresh: 10,
    when_failed: hasFailed ? 'now' : '',
    raw: { value: raw, string: String(raw) },
  });
  const table = [
    attribute(5, 'Reallocated_Sector_Ct', isFailing ? 2000 : 0, isFailing),
    attribute(197, 'Current_Pending_Sector', pendingSectors),
  ];
  return JSON.stringify({
    json_format_version: [1, 0],
    smartctl: { version: [7, 4], exit_status: isFailing ? 24 : 0 },
    device: { type: 'sat', protocol: 'ATA' },
    model_name: model,
    serial_number: serialNumber,
    smart_support: { available: true, enabled: true },
    smart_status: { passed: !isFailing },
    ata_smart_attributes: { revision: 16, table },
  });
}

/** /proc/mdstat with one mirror of two. `members` is as the kernel lists them, such as `sdb2[1](F) sda2[0]`. */
export function mirrorStatus(members: string, working: 1 | 2, activity = ''): string {
  return [
    'Personalities : [raid1]',
    `md1 : active raid1 ${members}`,
    `      467668288 blocks super 1.2 [2/${working}] [U${working === 2 ? 'U' : '_'}]`,
    ...(activity
      ? [`      [==>..................]  ${activity} (56120192/467668288) finish=34.1min speed=200K/sec`]
      : []),
    '',
    'unused devices: <none>',
    '',
  ].join('\n');
}
