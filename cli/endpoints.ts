import { RobotBudget } from '../hetzner/robot/budget.ts';
import { RobotClient } from '../hetzner/robot/client.ts';
import { type RobotLogin, RobotSession } from '../hetzner/robot/session.ts';

export function robotEndpoint(): string {
  return process.env.ROBOT_ENDPOINT?.trim() || 'https://robot-ws.your-server.de';
}

export function cloudEndpoint(): string {
  return process.env.HCLOUD_ENDPOINT?.trim() || 'https://api.hetzner.cloud/v1';
}

/** For a command that asks Robot once and exits. */
export function robotClientFor(login: RobotLogin): RobotClient {
  return new RobotClient(new RobotSession({ url: robotEndpoint() }, login, new RobotBudget(0)));
}
