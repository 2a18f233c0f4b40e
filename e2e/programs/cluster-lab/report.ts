/** The files in checks/ name them by these numbers. */
export const CHECKS = {
  1: 'Nodes become Ready, and DNS, logs and exec work',
  2: 'Services are reached through their load balancers',
  3: 'Only the promised ports are open, and no pod reaches the metadata service',
  4: 'An upgrade by version alone drops no traffic',
  5: 'The cluster outlasts failures, and heals',
  6: 'Pod traffic crosses the vSwitch',
  7: 'Pod routes carry traffic with no tunnel',
  8: 'A failover address survives a rollout',
  9: 'Deletion leaves nothing but volumes',
  10: 'A file on a volume outlasts its node, with no Hetzner credential in the cluster',
  11: "A private node's traffic leaves from a reported address, and outlasts a gateway",
  12: 'A cluster manages itself, through an upgrade and a restart of all its servers',
};
export type CheckNumber = keyof typeof CHECKS;

export interface Result {
  check: CheckNumber;
  scenario: string;
  outcome: 'passed' | 'FAILED' | 'skipped';
  /** What was measured, and why it failed or was skipped. */
  findings: string[];
}

export class Report {
  readonly results: Result[] = [];
  /** What went wrong outside any check. */
  readonly faults: string[] = [];

  get failureCount(): number {
    return this.#countOf('FAILED') + this.faults.length;
  }

  toString(): string {
    const indent = (text: string): string => text.replaceAll(/^/gm, '     ');
    const checks = Object.entries(CHECKS).flatMap(([number, title]) => {
      const results = this.results.filter(({ check }) => String(check) === number);
      const lines = results.flatMap(({ scenario, outcome, findings }) => [
        `   ${outcome} in ${scenario}`,
        ...findings.map(indent),
      ]);
      return [`${number}. ${title}`, ...(lines.length > 0 ? lines : ['   not run'])];
    });
    const total = `${this.#countOf('passed')} passed, ${this.failureCount} failed, ${this.#countOf('skipped')} skipped`;
    const faults = this.faults.map((fault) => `FAILED: ${fault}`);
    return [...checks, ...faults, '', total].join('\n');
  }

  #countOf(outcome: Result['outcome']): number {
    return this.results.filter((result) => result.outcome === outcome).length;
  }
}
