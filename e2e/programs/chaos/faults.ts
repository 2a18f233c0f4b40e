import { failure as cloudFailure } from '../../harness/cloud/replies.ts';
import { failure as robotFailure } from '../../harness/robot/replies.ts';
import { NO_REPLY, type Reply } from '../../harness/simulator.ts';
import type { Operators } from './operators.ts';
import type { Step } from './steps.ts';

export interface Fault {
  name: string;
  /** It has no meaning for SSH. */
  isHttpOnly?: boolean;
  strike: (step: Step, operators: Operators) => Promise<Reply>;
}

const GATEWAY_PAGE: Reply = { status: 502, body: '<html><h1>502 Bad Gateway</h1></html>' };

function refusal({ api }: Step, [cloud, robot]: [Reply, Reply]): Promise<Reply> {
  return Promise.resolve(api === 'Cloud' ? cloud : robot);
}

function afterEffect(reply: Reply): Fault['strike'] {
  return (step) => step.proceed().then(() => reply);
}

/** What can befall one operator. */
export const FAULTS: Fault[] = [
  { name: 'kill-before', strike: (_step, operators) => operators.kill().then(() => NO_REPLY) },
  {
    name: 'kill-after',
    async strike(step, operators) {
      await step.proceed();
      await operators.kill();
      return NO_REPLY;
    },
  },
  // The request is slow, and takes effect when the next operator is already at work.
  { name: 'kill-during', isHttpOnly: true, strike: (step, operators) => operators.kill().then(step.proceed) },
  { name: 'lose-request', strike: async () => NO_REPLY },
  { name: 'lose-reply', strike: afterEffect(NO_REPLY) },
  {
    name: 'rate-limit',
    isHttpOnly: true,
    strike: (step) =>
      refusal(step, [cloudFailure(429, 'rate_limit_exceeded'), robotFailure(403, 'RATE_LIMIT_EXCEEDED')]),
  },
  {
    name: '503-before',
    isHttpOnly: true,
    strike: (step) => refusal(step, [cloudFailure(503, 'unavailable'), robotFailure(503, 'MAINTENANCE')]),
  },
  { name: '502-after', isHttpOnly: true, strike: afterEffect(GATEWAY_PAGE) },
  { name: 'malformed-reply', isHttpOnly: true, strike: afterEffect({ status: 200, body: '{"server": {"id": 1' }) },
];

/** It upsets every operator in the sandbox. */
export const CRASH_API_SERVER: Fault = {
  name: 'crash-api-server',
  strike: (step, operators) => operators.crashApiServer().then(step.proceed),
};

// These two need a second operator.

export const TERMINATE_LEADER: Fault = {
  name: 'terminate-leader',
  strike(step, operators) {
    operators.terminateLeader();
    return step.proceed();
  },
};

export const FREEZE_LEADER: Fault = {
  name: 'freeze-leader',
  async strike(step, operators) {
    const [reply] = await Promise.all([step.proceed(), operators.freezeLeader()]);
    return reply;
  },
};
