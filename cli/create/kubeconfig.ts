import { readFile, writeFile } from 'node:fs/promises';

/** Resolves to the file's name. No file is written over, since it may be the only way into another cluster. */
export async function saveKubeconfig(clusterName: string, text: string): Promise<string> {
  for (let number = 1; ; number++) {
    const path = number === 1 ? `${clusterName}.kubeconfig` : `${clusterName}.${number}.kubeconfig`;
    try {
      await writeFile(path, text, { mode: 0o600, flag: 'wx' });
      return path;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    }
    if ((await readFile(path, 'utf8').catch(() => undefined)) === text) return path;
    console.log(`${path} holds something else, and stays as it is`);
  }
}
