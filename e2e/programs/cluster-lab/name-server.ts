import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import type { Sandbox } from '../../harness/sandbox.ts';
import { GATEWAY, MIRROR_NAME } from './addresses.ts';

const HEADER_BYTES = 12;
const encoded = (name: string): Buffer =>
  Buffer.from([...name.split('.'), ''].flatMap((label) => [label.length, ...Buffer.from(label)]));
/** The mirror's name, of type A and class IN. */
const QUESTION = Buffer.concat([encoded(MIRROR_NAME), Buffer.from([0, 1, 0, 1])]);
/** A pointer to the question's name, the same type and class, a minute to live, and four bytes of address. */
const ANSWER = Buffer.from([0xc0, HEADER_BYTES, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, ...GATEWAY.split('.').map(Number)]);

/** The lab's only name server. It knows the mirror's address, and answers any other question with nothing. */
export async function startNameServer(sandbox: Sandbox): Promise<void> {
  const socket = createSocket('udp4', (query, { address, port }) => {
    const question = query.subarray(HEADER_BYTES, query.indexOf(0, HEADER_BYTES) + 5);
    const answers = question.equals(QUESTION) ? [ANSWER] : [];
    const header = Buffer.from([...query.subarray(0, 2), 0x81, 0x80, 0, 1, 0, answers.length, 0, 0, 0, 0]);
    socket.send(Buffer.concat([header, question, ...answers]), port, address);
  });
  await once(socket.bind(53, GATEWAY), 'listening');
  sandbox.onStop(() => socket.close());
}
