import ssh2 from 'ssh2';

export interface KeyPair {
  public: string;
  private: string;
}

export function generateSshKey(): KeyPair {
  // ssh2 drops a leading zero byte from one key in 256, which nothing can then read.
  const pair = ssh2.utils.generateKeyPairSync('ed25519');
  return ssh2.utils.parseKey(pair.private) instanceof Error ? generateSshKey() : pair;
}
