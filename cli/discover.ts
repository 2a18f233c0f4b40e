import { Command, InvalidArgumentError } from 'commander';
import { requiredValue } from '../domain/accounts/secrets.ts';
import { CredentialsRejected } from '../hetzner/errors.ts';
import type { RobotLogin } from '../hetzner/robot/session.ts';
import { KubeClient } from '../operator/client.ts';
import { loadOwnKubeconfig } from '../operator/kubeconfig.ts';
import { Secret } from '../operator/objects.ts';
import { clock } from './clock.ts';
import { asTable, asYaml, describeServer, POOL_LABEL } from './discover-hosts.ts';
import { robotClientFor } from './endpoints.ts';
import { parseCount } from './flag-values.ts';
import { outputOption, print } from './output.ts';

interface Flags {
  secret?: string;
  userKey: string;
  passwordKey: string;
  namespace?: string;
  kubeconfig?: string;
  pool?: string;
  output: string;
}

const HELP = `
The Robot webservice login comes from HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD, or from --secret.
It sends one request, and changes nothing. After three failed logins, Robot locks this address out for ten minutes.
Exit status: 0 if it printed, 1 if it could not.`;

export function discoverCommand(): Command {
  return new Command('discover')
    .description("print a HetznerBareMetalHost for each of a Robot account's servers")
    .argument('[numbers...]', 'these servers alone', (text, seen?: number[]) => [...(seen ?? []), parseCount(text)])
    .option('--pool <name>', `label the hosts ${POOL_LABEL}=<name>, by which the templates select them`, parseLabel)
    .option('--secret <name>', 'read the login from this Secret')
    .option('--user-key <key>', "the Secret's key for the user", 'hetzner-robot-user')
    .option('--password-key <key>', "the Secret's key for the password", 'hetzner-robot-password')
    .option('-n, --namespace <name>', 'of the Secret and the hosts (default: the current one)')
    .option('--kubeconfig <path>', 'the cluster that holds the Secret (default: KUBECONFIG)')
    .addOption(outputOption('yaml', 'table', 'json'))
    .addHelpText('after', HELP)
    .action(discover);
}

function parseLabel(text: string): string {
  if (/^[a-z0-9]([\w.-]{0,61}[a-z0-9])?$/i.test(text)) return text;
  throw new InvalidArgumentError('Use up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end.');
}

async function discover(numbers: number[], flags: Flags): Promise<void> {
  const login = flags.secret ? await loginFromSecret(flags.secret, flags) : loginFromEnvironment();
  const unreadable: (number | undefined)[] = [];
  const servers = await robotClientFor(login)
    .listServers((number) => unreadable.push(number))
    .catch((error: unknown) => {
      const source = flags.secret ? `Secret ${flags.secret}` : 'HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD';
      throw error instanceof CredentialsRejected ? new Error(`${error.message} (from ${source})`) : error;
    });
  for (const number of unreadable) {
    const problem = `Robot's entry for ${number ? `server ${number}` : 'a server'} cannot be read`;
    if (number && numbers.includes(number)) throw new Error(`${problem}; ask Hetzner`);
    console.error(`capi-hetzner: ${problem}, and is left out`);
  }
  const unknown = numbers.filter((number) => !servers.some((server) => server.server_number === number));
  if (unknown.length > 0) throw new Error(`this account has no server ${unknown.join(', ')}; -o table lists them all`);

  const found = servers
    .filter((server) => numbers.length === 0 || numbers.includes(server.server_number))
    .toSorted((one, other) => one.server_number - other.server_number)
    .map((server) => describeServer(server, flags));
  print(flags.output, found, flags.output === 'yaml' ? asYaml : asTable);
}

function loginFromEnvironment(): RobotLogin {
  const [user, password] = [process.env.HETZNER_ROBOT_USER?.trim(), process.env.HETZNER_ROBOT_PASSWORD?.trim()];
  if (user && password) return { user, password };
  throw new Error('no Robot login: set HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD, or pass --secret');
}

async function loginFromSecret(name: string, flags: Flags): Promise<RobotLogin> {
  const connection = await loadOwnKubeconfig(flags.kubeconfig);
  const namespace = flags.namespace ?? connection.namespace;
  const secret = await new KubeClient(connection, clock).get(Secret, { namespace, name });
  if (!secret) throw new Error(`namespace ${namespace} has no Secret ${name}: correct --secret or --namespace`);
  return {
    user: requiredValue(secret, flags.userKey, '--user-key'),
    password: requiredValue(secret, flags.passwordKey, '--password-key'),
  };
}
