import { execFile } from 'node:child_process';

export interface Finished {
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** Runs a program to its end. Like a Child, it inherits only PATH. */
export function runToEnd([program = '', ...args]: string[], env: NodeJS.ProcessEnv = {}): Promise<Finished> {
  return new Promise((resolve, reject) => {
    const options = { env: { PATH: process.env.PATH, ...env }, maxBuffer: 2 ** 28 };
    execFile(program, args, options, (error, stdout, stderr) => {
      const exitCode = error ? error.code : 0;
      if (typeof exitCode === 'number') resolve({ exitCode, stdout, stderr });
      else reject(error);
    });
  });
}

/** What a program that has to succeed prints. */
export async function outputOf(command: string[], env?: NodeJS.ProcessEnv): Promise<string> {
  const { exitCode, stdout, stderr } = await runToEnd(command, env);
  if (exitCode !== 0) throw new Error(`${command.join(' ')} exited with ${exitCode}:\n${stdout}${stderr}`);
  return stdout;
}
