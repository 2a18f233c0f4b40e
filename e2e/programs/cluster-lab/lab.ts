import { join } from 'node:path';
import { pretendCertManager, startClusterApi, writeRepositories } from '../../harness/cluster-api/real.ts';
import type { ControlPlane } from '../../harness/kubernetes/control-plane.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { Terminal } from '../../harness/terminal.ts';
import { note } from '../lab/progress.ts';
import { Hetzner } from './hetzner/hetzner.ts';
import { buildInternet } from './hetzner/links.ts';
import { IMAGE_REPOSITORY, startMirror } from './mirror.ts';
import { startNameServer } from './name-server.ts';
import { Report } from './report.ts';

/** The folders that run.sh has made. */
export interface Folders {
  system: string;
  kubernetes: string;
  cgroup: string;
}

/** A management cluster with the real Cluster API, and a simulated Hetzner whose servers boot. */
export class ClusterLab {
  readonly sandbox = new Sandbox();
  readonly report = new Report();
  readonly hetzner: Hetzner;
  /** What `make release` writes. */
  readonly release = join(this.sandbox.surroundings.folder, 'home/out');
  readonly #folders: Folders;

  constructor(folders: Folders) {
    this.#folders = folders;
    this.hetzner = new Hetzner(this.sandbox, folders.system, folders.cgroup, (what, error) => {
      this.report.faults.push(`${what}: ${error.message}`);
      note(`The lab itself failed at ${what}: ${error.message}`);
    });
  }

  async start(): Promise<void> {
    const { sandbox } = this;
    await buildInternet();
    await this.hetzner.start(
      await startMirror(sandbox, join(this.#folders.system, 'programs'), this.#folders.kubernetes),
    );
    await startNameServer(sandbox);
    await writeRepositories(this.release, IMAGE_REPOSITORY);
    await sandbox.start({ install: (plane) => this.#install(plane), collectsGarbage: true });
  }

  async #install(plane: ControlPlane): Promise<void> {
    const terminal = new Terminal(join(this.release, '..'));
    terminal.isQuiet = true;
    await pretendCertManager(plane);
    await terminal.use(plane).follow('how-to/create-from-a-flavour', 'Install the provider');
    await startClusterApi(this.sandbox, plane);
  }
}
