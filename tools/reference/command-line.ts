import type { Command, Option } from 'commander';
import { createCommand } from '../../cli/create.ts';
import { discoverCommand } from '../../cli/discover.ts';
import { doctorCommand } from '../../cli/doctor.ts';
import { cloudEndpoint, robotEndpoint } from '../../cli/endpoints.ts';
import { explainCsrCommand } from '../../cli/explain-csr.ts';
import { inventoryCommand } from '../../cli/inventory.ts';
import { runCommand } from '../../cli/run.ts';
import { code, escaped, page, table } from './markdown.ts';
import { assertInStep, namesInSource } from './source.ts';

// The page shows the defaults, whatever this shell has set.
delete process.env.HCLOUD_ENDPOINT;
delete process.env.ROBOT_ENDPOINT;

const VARIABLES = {
  HCLOUD_ENDPOINT: `The Cloud API, ending in \`/v1\`. Default: ${code(cloudEndpoint())}`,
  ROBOT_ENDPOINT: `The Robot webservice. Default: ${code(robotEndpoint())}`,
  OCI_REGISTRY_AUTH_TOKEN: '`user:password` or a token [for `oci://` images](images.md#registry-logins)',
  OCI_REGISTRY_HOSTS:
    'The only hosts that get that token, with commas between them: the registry, and its token service if that has another host or port. Without it, no host gets the token',
  HCLOUD_TOKEN: 'The Cloud token for `create`. For `inventory`, a further project besides those of the clusters',
  HETZNER_ROBOT_USER: "Robot's webservice user, for `create` and `discover`",
  HETZNER_ROBOT_PASSWORD: 'Its password',
};

const sentence = (text: string): string => escaped(text.replace(/^[a-z]/, (first) => first.toUpperCase()));

function rowOf({ flags, description, defaultValue, defaultValueDescription, argChoices }: Option): string[] {
  const fallback: unknown = defaultValueDescription ?? defaultValue;
  const choices = argChoices ? `: ${argChoices.map(code).join(', ')}` : '';
  return [code(flags), fallback === undefined ? '' : code(fallback), sentence(description) + choices];
}

/** What `--help` prints after the flags. */
function notesOf(command: Command): string[] {
  let help = '';
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  const notes = help.replace(command.helpInformation(), '').trim();
  return notes ? [escaped(notes.replaceAll('\n', ' '))] : [];
}

function sectionOf(command: Command): string[] {
  return [
    `## ${command.name()}`,
    `${code(`capi-hetzner ${command.name()} ${command.usage()}`)}: ${command.description()}.`,
    ...notesOf(command),
    table(
      ['Argument or flag', 'Default', 'Meaning'],
      [
        ...command.registeredArguments.map((argument) => [code(argument.name()), '', sentence(argument.description)]),
        ...command.options.map(rowOf),
      ],
    ),
  ];
}

export function commandLineReference(): string {
  assertInStep('tools/reference/command-line.ts', Object.keys(VARIABLES), namesInSource(/process\.env\.(\w+)/g));
  return page('cli/', 'Commands and flags', [
    "`run` is the operator, and takes CAPH's flags in Go's syntax: `--leader-elect=false`, `--sync-period=1h30m`. `create` writes to the management cluster, and the other commands only read. `explain-csr` sees one namespace, must be able to read its Secrets, and does not know the operator's flags.",
    'Without `--kubeconfig`, each uses `KUBECONFIG`, then `~/.kube/config`, then the service account of its pod. API servers are reached directly, over HTTPS, so a kubeconfig with `proxy-url` is refused.',
    ...[
      runCommand(),
      createCommand(),
      discoverCommand(),
      doctorCommand(),
      inventoryCommand(),
      explainCsrCommand(),
    ].flatMap(sectionOf),
    '## Environment',
    table(
      ['Variable', 'Meaning'],
      Object.entries(VARIABLES).map(([name, meaning]) => [code(name), meaning]),
    ),
  ]);
}
