import { withDiskPrelude } from './host-shell.ts';
import imageCommand from './scripts/image-command.sh';
import runCommand from './scripts/run-command.sh';
import type { Script } from './ssh.ts';

// Jobs that run the administrator's own programs in the rescue system.

interface ImageCommand {
  program: Buffer;
  imageURL: string;
  bootstrapData: string;
  hostName: string;
  /** Device names as they are, or WWNs that must exist and are passed in the given form. */
  disks: { names: string[] } | { wwns: string[]; passAs: 'short' | 'wwn' };
  environment: Record<string, string | undefined>;
}

export function commandJob(program: Buffer): Script {
  return { text: runCommand, variables: { PROGRAM: program.toString('base64') } };
}

export function imageCommandJob({ disks, environment, ...command }: ImageCommand): Script {
  return {
    text: withDiskPrelude(imageCommand),
    variables: {
      PROGRAM: command.program.toString('base64'),
      IMAGE_URL: command.imageURL,
      BOOTSTRAP_DATA: command.bootstrapData,
      HOST_NAME: command.hostName,
      DISKS: 'names' in disks ? disks.names : disks.wwns,
      RESOLVE: 'names' in disks ? '' : disks.passAs,
      ENVIRONMENT: Object.entries(environment).flatMap(([name, value]) => (value ? [`${name}=${value}`] : [])),
    },
  };
}
