/** The administrator's login for images. */
export interface RegistryLogin {
  ociRegistryToken?: string;
  /** The registry, and its token service if that has another host. Without them, no host gets the token. */
  ociRegistryHosts?: string[];
}

/** Stricter than a URL parser, since curl or an image command may read a login or a backslash in its own way. */
const PLAIN_URL = /^(?:(?:oci|https):\/\/)?((?:[a-z0-9.-]+|\[[0-9a-f:]+\])(?::\d+)?)([/?][!-~]*)?$/i;

/** In one spelling: lower case, and with no default port. */
function hostAndPathOf(url: string): { host?: string; path: string } {
  const [, authority = '', path = ''] = PLAIN_URL.exec(url.trim()) ?? [];
  return { host: URL.parse(`https://${authority}`)?.host, path };
}

export function parseRegistryHosts(list = ''): string[] | undefined {
  return list.match(/[^\s,]+/g)?.map((entry) => {
    const { host, path } = hostAndPathOf(entry);
    if (host && (path === '' || path === '/')) return host;
    // The entry is not quoted: it may hold a login.
    throw new Error('OCI_REGISTRY_HOSTS must list hosts with no login or path, such as example.com,example.org:5000');
  });
}

/** The token, if it may go to every one of these: an image's URL, and the token service that its registry names. */
export function registryTokenFor(login: RegistryLogin, ...urls: [string, ...string[]]): string | undefined {
  const { ociRegistryToken, ociRegistryHosts } = login;
  const isAllowed = (url: string): boolean => ociRegistryHosts?.includes(hostAndPathOf(url).host ?? '') ?? false;
  return urls.every(isAllowed) ? ociRegistryToken : undefined;
}
