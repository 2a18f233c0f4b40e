import { CloudProject } from '../hetzner/cloud/project.ts';
import { RobotBudget } from '../hetzner/robot/budget.ts';
import { RobotClient } from '../hetzner/robot/client.ts';
import { LoginGuard } from '../hetzner/robot/login-guard.ts';
import { type RobotLogin, RobotSession } from '../hetzner/robot/session.ts';
import { clock } from './clock.ts';

export function robotEndpoint(): string {
  return process.env.ROBOT_ENDPOINT?.trim() || 'https://robot-ws.your-server.de';
}

export function cloudEndpoint(): string {
  return process.env.HCLOUD_ENDPOINT?.trim() || 'https://api.hetzner.cloud/v1';
}

const projects = new Map<string, CloudProject>();

/** For CLI commands. All clusters with the token share a client, and so its lists. */
export function cloudProjectFor(token: string): CloudProject {
  const project =
    projects.get(token) ?? new CloudProject(token, { endpoint: { url: cloudEndpoint() }, syncPeriodMs: 60_000, clock });
  projects.set(token, project);
  return project;
}

const clients = new Map<string, RobotClient>();
const logins = new LoginGuard(clock);

/**
 * For CLI commands. Clients are shared across clusters to avoid Robot's lock-out: a refused login is sent only once,
 * and after two refusals no new login is tried.
 */
export function robotClientFor(login: RobotLogin): RobotClient {
  const key = `${login.user}:${login.password}`;
  const client =
    clients.get(key) ??
    new RobotClient(new RobotSession({ url: robotEndpoint() }, login, new RobotBudget(0, clock), logins, clock));
  clients.set(key, client);
  return client;
}
